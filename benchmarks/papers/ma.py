"""Rerun the synthetic experiments of Ma, Chen and Fox and of their forerunners.

cd benchmarks && python -m papers.ma    # rewrites docs/papers/ma.md
"""

import platform
import time
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import rel_entr, softmax

import ergodica as eg

FOLDER = Path(__file__).resolve().parents[2] / "docs/papers"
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


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def panels(count):
    return plt.subplots(1, count, figsize=(9, 3), layout="constrained")


def picture(figure, name, description):
    figure.savefig(FOLDER / f"ma-{name}.png", dpi=80)
    plt.close(figure)
    return f"![{description}](ma-{name}.png)"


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
    (figure, both), rows, limits = panels(2), [], []
    for axes, (title, energy, offset, printed) in zip(both, targets, strict=True):
        truth, samplers = bin_masses(energy, edges), mas_samplers(energy, step, offset)
        runs = {
            name: simulate(samplers[name], energy, [0.0], steps, 1)["theta"] for name in samplers
        }
        for (name, thetas), theirs in zip(runs.items(), printed, strict=True):
            rows.append([title, name, f"{theirs}", estimate(divergences(thetas, truth, edges), 4)])
        wrong = bin_masses(lambda x, u=energy, c=offset: u(x) + np.log(u(x) + c) / 4, edges)
        limits.append(rel_entr(wrong, truth).sum())
        plot_densities(axes, energy, edges, runs, COLOURS)
        axes.set(title=f"U = {title}", xlim=(-3, 3))
    both[0].legend(fontsize=8)
    singular = simulate(
        mas_samplers(two_peaks, step, 0.5)["SGRHMC"], two_peaks, [0.0], 10_000, 1, 200
    )
    lost = np.mean(~np.isfinite(singular["theta"][:, -1]))
    return f"""## Two targets in one dimension

{picture(figure, "one-dimension", "Histograms of four samplers on two targets")}

{table(["U", "sampler", "KL, paper", "KL, ours"], rows)}

The paper's values are bar heights measured from its figure. Naive SGRHMC leaves out Γ, and then
samples exp(−U)·√G. For small steps that puts its KL at {limits[0]:.4f} and {limits[1]:.4f}.

We agree that the naive sampler is the worst on both targets. The sizes differ, and they depend on
settings that we had to choose: step {step}, {steps:,} steps, gradient noise N(0, 1), bins of 0.1,
and G⁻¹ = 1.5·√|U + C|. C is 0.5 for the first target and 1.5 for the second. With C = 0.5 there,
U + C crosses zero, where Γ is infinite: {lost:.0%} of 200 chains overflowed within 10,000 steps.
"""


def two_dimensions():
    small, large, lengths = 0.01, 0.05, 100 * 3 ** np.arange(9)
    edges = np.linspace(-4, 4, 81), np.linspace(-3, 4, 71)
    printed = {"SGLD": (2.2, 0.20), "SGHMC": (2.0, 0.11), "SGRHMC": (1.95, 0.07)}
    settings = [(name, small) for name in printed] + [("SGHMC", large), ("SGRHMC", large)]
    (figure, (left, right)), truth, rows, last = panels(2), bin_masses(valley, *edges), [], {}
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
        ours = estimate(curves[0], 2), estimate(curves[-1], 4)
        rows.append([name, f"{step}", f"{theirs[0]:.2f}", ours[0], f"{theirs[1]:.2f}", ours[1]])
        last[name, step] = curves[-1].mean()
    left.set(xlabel="steps", ylabel="KL", title="ours (lines) and the paper's (crosses)")
    right.set(xlabel="θ₁", ylabel="θ₂", xlim=(-2.5, 2.5), ylim=(-2.2, 0.8))
    right.set_title("100 steps, at each sampler's largest size")
    left.legend(fontsize=8)
    header = ["sampler", "our step", "100 steps, paper", "ours", f"{lengths[-1]:,}, paper", "ours"]
    ranking = ", ".join(sorted(printed, key=lambda name: last[name, small]))
    best, best_step = min(last, key=last.get)
    return f"""## A curved valley in two dimensions

U = θ₁⁴/10 + (4(θ₂ + 1.2) − θ₁²)²/2.

{picture(figure, "two-dimensions", "KL against steps, and each sampler's first steps")}

{table(header, rows)}

The paper's values are read off its plot. From best to worst it ends SGRHMC, SGHMC, SGLD. At one
common step we end {ranking}. Momentum allows a larger step, and our best row is
{best} at {best_step}. Our final errors are far below the paper's, so some setting must differ.
We chose the steps, gradient noise N(0, I), square bins of 0.1, a start at the mode, and the metric
above with C = 0.5.
"""


def without_friction():
    step, steps, noise = 0.1, 15_000, 0.25
    heating = step**2 * noise / 2
    settings = {
        "no friction": (eg.sghmc(step, friction=0.0), "spirals outward", 0.5 + heating * steps),
        "friction εV/2": (
            eg.sghmc(step, friction=step * noise / 2, noise_estimate=noise),
            "",
            1.0,
        ),
    }
    (figure, (left, right)), rows = panels(2), []
    for name, (sampler, theirs, theory) in settings.items():
        run = simulate(sampler, one_peak, [1.0], steps, noise, chains=200)
        theta, r = run["theta"][..., 0], run["r"][..., 0]
        energies = (theta**2 + r**2) / 2
        left.plot(theta[0], r[0], lw=0.2, antialiased=False)
        right.plot(energies.mean(0), label=name)
        rows.append([name, theirs, f"{theory:.2f}", estimate(energies[:, -1], 2)])
    right.plot([0, steps], [0.5, 0.5 + heating * steps], "k--", lw=1, label="ε²V/2 a step")
    left.set(xlabel="θ", ylabel="r", title="one chain", aspect="equal")
    right.set(xlabel="steps", ylabel="H", title="mean of 200 chains")
    right.legend(fontsize=8)
    return f"""## Naive SGHMC diverges

From Chen, Fox and Guestrin (2014): U = θ²/2 from (θ, r) = (1, 0), step {step}, {steps:,} steps and
gradient noise of variance V = {noise}. No other noise is injected.

{picture(figure, "divergence", "An orbit spiralling outward, and energy against steps")}

{table(["SGHMC with", "paper", "final energy, theory", "ours"], rows)}
"""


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
    return f"""## The double well with noisy gradients

From the same paper: U = θ⁴ − 2θ², step {step}, gradient noise N(0, {noise:g}), and momentum redrawn
every {every} steps. Its {chains * draws:,} draws are here spread over {chains} chains.
The comparison is with quadrature. B̂ is `noise_estimate={noise:g}`.

{picture(figure, "double-well", "Histograms with and without friction")}

{table(["SGHMC with", "E θ²", "E θ⁴"], [["(the truth)", *truth], *rows])}
"""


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
    return f"""## The thermostat finds the noise

From Ding et al. (2014), with the settings of a public reproduction:
U = (θ + 4)(θ + 1)(θ − 1)(θ − 3)/14 + 0.5. We run {steps:,} steps of {step}. The gradient's noise,
of variance {2 / step:g}, is the only noise, and a friction of 1 balances it. SGHMC has to be told
that. The thermostat ξ starts at 0, and averages {estimate(xi)}. The comparison is with quadrature.

{picture(figure, "thermostat", "Histograms on two uneven wells, and the thermostat settling at 1")}

{table(["sampler", "E θ", "P(θ < 0)", "E r²"], [["(the truth)", *truth, "1"], *rows])}
"""


INTRODUCTION = f"""# Ma, Chen and Fox (2015), rerun

The synthetic experiments of "A Complete Recipe for Stochastic Gradient MCMC", and three from the
papers that it builds on. We had the paper but not its supplement, so each section lists the
settings that we chose. Samplers use the default `"symplectic"` integrator, with friction and mass 1
unless stated. KL is KL(histogram ‖ truth) for one chain. A ± is the standard error over chains, of
which there are {CHAINS} unless stated.
"""

MISPRINTS = """## Misprints, and what Ergodica does

"Lu" is Lu et al. (2017), "Relativistic Monte Carlo". `tests/recipe/test_stationarity.py` shows the
non-zero Fokker-Planck residuals.

| where | as printed | implemented |
|---|---|---|
| Ma, Eq. 6, 9 and 14 | the update subtracts εΓ, so 1-D SGRLD would sample exp(−U)·G² | it adds εΓ, as Eq. 3 requires |
| Ma, Eq. 17 | div G^(−1/2) and the friction both have the wrong sign | Algorithm 1, which is right |
| Ma, below Eq. 15 | the thermostat's energy is (ξ − A)²/2d, which is right only for d = 1 | d(ξ − A)²/2 |
| Ma, below Eq. 11 | gradient noise V acts as a diffusion εV | εV/2 |
| Ma, below Eq. 8 | a small step keeps 2D − εB̂ semidefinite | untrue where D is zero; checked at the start and reported at each step |
| Lu, Sec. 4 | the Laplacian of K carries a factor 1/d | no factor; the final thermostat equation is right |
| Lu, Sec. 2.1 | the momentum's length is hyperbolic, which holds only for d = 1 | an exact draw, whose length has density ∝ r^(d−1)·exp(−K) |
| Lu, Sec. 3.2 | time is rescaled as θ(βt) | θ(t/β); the resulting optimiser is unchanged |
"""  # noqa: E501


def main():
    experiments = [one_dimension, two_dimensions, without_friction, chens_double_well, thermostat]
    sections = [experiment() for experiment in experiments]
    footer = f"""## Rerunning

`cd benchmarks && python -m papers.ma` rewrites this page. It took
{time.process_time():.0f} CPU seconds on {platform.machine()},
with JAX {jax.__version__} in float32.
"""
    (FOLDER / "ma.md").write_text("\n".join([INTRODUCTION, *sections, MISPRINTS, footer]))


if __name__ == "__main__":
    main()
