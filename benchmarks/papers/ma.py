"""The synthetic experiments of Ma, Chen and Fox, and of their forerunners."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import manual
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import rel_entr, softmax

import ergodica as eg

CHAINS = 8
COLOURS = {"SGLD": "C0", "SGHMC": "C1", "naive SGRHMC": "C3", "SGRHMC": "C2"}


def one_peak(theta):
    return theta[0] ** 2 / 2


def two_peaks(theta):
    return theta[0] ** 4 - 2 * theta[0] ** 2


def valley(theta):
    return theta[0] ** 4 / 10 + (4 * (theta[1] + 1.2) - theta[0] ** 2) ** 2 / 2


def uneven_wells(theta):
    return (theta[0] + 4) * (theta[0] + 1) * (theta[0] - 1) * (theta[0] - 3) / 14 + 0.5


def simulate(sampler, energy, start, steps, noise, chains=CHAINS, thin=1):
    """Theta and the auxiliaries by name, (chain, draw, ...), with N(0, noise) on each gradient."""

    def move(state, given):
        key, error = given
        return sampler.step(key, state, error - jax.grad(energy)(state.position))[0], None

    def draw(state, given):
        state, _ = jax.lax.scan(move, state, given)
        return state, {"theta": state.position} | state.auxiliary

    def chain(key):
        start_key, step_key, noise_key = jax.random.split(key, 3)
        shape = (steps // thin, thin)
        errors = noise**0.5 * jax.random.normal(noise_key, (*shape, len(start)))
        state = sampler.init(start_key, jnp.array(start))
        return jax.lax.scan(draw, state, (jax.random.split(step_key, shape), errors))[1]

    return jax.device_get(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), chains)))


def mas_samplers(energy, step, offset):
    def metric(theta):
        return 1 / (1.5 * jnp.sqrt(abs(energy(theta) + offset)))

    sgrhmc = eg.sgrhmc(step, metric=metric)
    naive = eg.from_recipe(replace(sgrhmc.recipe, correction=lambda z: {}), step)
    return {"SGLD": eg.sgld(step), "SGHMC": eg.sghmc(step), "naive SGRHMC": naive, "SGRHMC": sgrhmc}


def centres(edges, parts=1):
    """The midpoints of `parts` equal pieces of each bin."""
    fine = np.linspace(edges[0], edges[-1], parts * (len(edges) - 1) + 1)
    return (fine[1:] + fine[:-1]) / 2


def bin_masses(energy, *edges, parts=10):
    """The probability of each bin under exp(−energy), by the midpoint rule."""
    grid = np.meshgrid(*(centres(axis, parts) for axis in edges), indexing="ij")
    shape = [length for axis in edges for length in (len(axis) - 1, parts)]
    return softmax(-energy(grid)).reshape(shape).sum(tuple(range(1, len(shape), 2)))


def shares(thetas, *edges):
    counts, _ = np.histogramdd(thetas.reshape(-1, len(edges)), edges)
    return counts / counts.sum()


def divergences(chains, truth, *edges):
    """KL(histogram ‖ truth) for each chain."""
    assert np.isfinite(chains).all()
    return np.array([rel_entr(shares(chain, *edges), truth).sum() for chain in chains])


def exact_mean(function, energy):
    grid = np.linspace(-8, 8, 16_000)
    return softmax(-energy([grid])) @ function(grid)


def estimate(values, digits=3):
    """The mean over chains, and its standard error."""
    means = np.asarray(values, float).reshape(len(values), -1).mean(1)
    return f"{means.mean():.{digits}f} ± {means.std(ddof=1) / len(means) ** 0.5:.{digits}f}"


def panels(count):
    return plt.subplots(1, count, figsize=(9, 3), layout="constrained")


def write(name, header, rows, figure):
    manual.write(f"ma-{name}", [dict(zip(header, row, strict=False)) for row in rows])
    manual.picture(figure, f"papers/ma-{name}.png", dpi=80)


def plot_densities(axes, energy, edges, runs, colours=None):
    width = edges[1] - edges[0]
    axes.fill_between(
        centres(edges), bin_masses(energy, edges) / width, color="0.85", label="truth"
    )
    for name, thetas in runs.items():
        colour = (colours or {}).get(name)
        axes.plot(centres(edges), shares(thetas, edges) / width, color=colour, lw=1.2, label=name)
    axes.set(xlabel="θ", ylabel="density")


def one_dimension():
    step, steps, edges = 0.02, 200_000, np.linspace(-5, 5, 101)
    targets = [
        ("θ²/2", one_peak, 0.5, [0.0026, 0.0023, 0.0237, 0.0026]),
        ("θ⁴ − 2θ²", two_peaks, 1.5, [0.0091, 0.0003, 0.0169, 0.0003]),
    ]
    (figure, both), rows = panels(2), []
    for axes, (title, energy, offset, printed) in zip(both, targets, strict=True):
        truth, samplers = bin_masses(energy, edges), mas_samplers(energy, step, offset)
        runs = {
            name: simulate(samplers[name], energy, [0.0], steps, 1)["theta"] for name in samplers
        }
        for (name, thetas), theirs in zip(runs.items(), printed, strict=True):
            rows.append([title, name, f"{theirs}", estimate(divergences(thetas, truth, edges), 4)])
        plot_densities(axes, energy, edges, runs, COLOURS)
        axes.set(title=f"U = {title}", xlim=(-3, 3))
    both[0].legend(fontsize=8)
    write("one-dimension", ["U", "sampler", "the paper's KL", "ours"], rows, figure)


def two_dimensions():
    small, large, lengths = 0.01, 0.05, 100 * 3 ** np.arange(9)
    edges = np.linspace(-4, 4, 81), np.linspace(-3, 4, 71)
    printed = {"SGLD": (2.2, 0.20), "SGHMC": (2.0, 0.11), "SGRHMC": (1.95, 0.07)}
    settings = [(name, small) for name in printed] + [("SGHMC", large), ("SGRHMC", large)]
    (figure, (left, right)), truth, rows = panels(2), bin_masses(valley, *edges), []
    right.contour(*map(centres, edges), truth.T, 4, colors="0.6", linewidths=0.6)
    for name, step in settings:
        sampler, theirs = mas_samplers(valley, step, 0.5)[name], printed[name]
        thetas = simulate(sampler, valley, [0.0, -1.2], lengths[-1], 1)["theta"]
        curves = np.array([divergences(thetas[:, :length], truth, *edges) for length in lengths])
        style = {"color": COLOURS[name], "ls": "--" if step == large else "-"}
        left.loglog(lengths, curves.mean(1), label=f"{name}, {step}", **style)
        left.plot(lengths[[0, -1]], theirs, "x", color=COLOURS[name])
        if step == large or name == "SGLD":
            right.plot(*thetas[0, :100].T, color=COLOURS[name], lw=0.9)
        first, last = estimate(curves[0], 2), estimate(curves[-1], 4)
        rows.append([name, f"{step}", f"{first} ({theirs[0]:.2f})", f"{last} ({theirs[1]:.2f})"])
    left.set(xlabel="steps", ylabel="KL", title="ours (lines) and the paper's (crosses)")
    right.set(xlabel="θ₁", ylabel="θ₂", xlim=(-2.5, 2.5), ylim=(-2.2, 0.8))
    right.set_title("100 steps, at each sampler's largest size")
    left.legend(fontsize=8)
    header = ["sampler", "step", "KL after 100 steps", f"after {lengths[-1]:,}"]
    write("two-dimensions", header, rows, figure)


def without_friction():
    step, steps, noise = 0.1, 15_000, 0.25
    heating = step**2 * noise / 2
    settings = {
        "no friction": (eg.sghmc(step, friction=0.0), 0.5 + heating * steps),
        "friction εV/2": (eg.sghmc(step, friction=step * noise / 2, noise_estimate=noise), 1.0),
    }
    (figure, (left, right)), rows = panels(2), []
    for name, (sampler, theory) in settings.items():
        run = simulate(sampler, one_peak, [1.0], steps, noise, chains=200)
        theta, r = run["theta"][..., 0], run["r"][..., 0]
        energies = (theta**2 + r**2) / 2
        left.plot(theta[0], r[0], lw=0.2, antialiased=False)
        right.plot(energies.mean(0), label=name)
        rows.append([name, f"{theory:.2f}", estimate(energies[:, -1], 2)])
    right.plot([0, steps], [0.5, 0.5 + heating * steps], "k--", lw=1, label="ε²V/2 a step")
    left.set(xlabel="θ", ylabel="r", title="one chain", aspect="equal")
    right.set(xlabel="steps", ylabel="H", title="mean of 200 chains")
    right.legend(fontsize=8)
    write("divergence", ["SGHMC with", "final energy in theory", "ours"], rows, figure)


def chens_double_well():
    step, noise, chains, draws, every = 0.1, 4.0, 80, 1000, 50
    samplers = {
        "no friction": eg.sghmc(step, friction=0.0, redraw_every=every),
        "friction 3": eg.sghmc(step, friction=3.0, redraw_every=every),
        "friction 3 and B̂": eg.sghmc(step, friction=3.0, redraw_every=every, noise_estimate=noise),
    }
    runs = {
        name: simulate(sampler, two_peaks, [0.0], draws * every, noise, chains, every)["theta"]
        for name, sampler in samplers.items()
    }
    truth = [f"{exact_mean(lambda x, k=power: x**k, two_peaks):.3f}" for power in (2, 4)]
    rows = [[name, estimate(thetas**2), estimate(thetas**4)] for name, thetas in runs.items()]
    figure, axes = plt.subplots(figsize=(6.5, 3), layout="constrained")
    plot_densities(axes, two_peaks, np.linspace(-2.2, 2.2, 45), runs)
    figure.legend(fontsize=8, loc="outside right upper")
    write("double-well", ["SGHMC with", "E θ²", "E θ⁴"], [["(truth)", *truth], *rows], figure)


def thermostat():
    step, steps, thin = 0.01, 300_000, 10
    samplers = {"SGNHT": eg.sgnht(step, friction=0.0)}
    samplers |= {
        f"SGHMC, friction {guess:g}": eg.sghmc(step, friction=guess, temperature=0.0)
        for guess in (1.0, 0.1, 10.0)
    }
    runs = {
        name: simulate(sampler, uneven_wells, [0.0], steps, 2 / step, thin=thin)
        for name, sampler in samplers.items()
    }
    truth = [
        f"{exact_mean(function, uneven_wells):.3f}" for function in (lambda x: x, lambda x: x < 0)
    ]
    rows = [
        [name, estimate(run["theta"]), estimate(run["theta"] < 0), estimate(run["r"] ** 2)]
        for name, run in runs.items()
    ]
    figure, (left, right) = panels(2)
    thetas, xi = {name: run["theta"] for name, run in runs.items()}, runs["SGNHT"]["xi"]
    plot_densities(left, uneven_wells, np.linspace(-6, 5, 111), thetas)
    left.set(ylim=(0, 1))
    left.legend(fontsize=8)
    times = thin * np.arange(1, xi.shape[1] + 1)
    right.semilogx(times, (xi.cumsum(1, float) * thin / times).T, color="C0", lw=0.7)
    right.axhline(1, color="k", ls="--", lw=1)
    right.set(xlabel="steps", ylabel="running mean of ξ")
    rows[0].append(estimate(xi))
    header = ["sampler", "E θ", "P(θ < 0)", "E r²", "E ξ"]
    write("thermostat", header, [["(truth)", *truth, "1", "1"], *rows], figure)


def main():
    experiments = one_dimension, two_dimensions, without_friction, chens_double_well, thermostat
    for experiment in experiments:
        experiment()


if __name__ == "__main__":
    main()
