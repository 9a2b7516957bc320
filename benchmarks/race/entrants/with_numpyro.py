"""NumPyro's NUTS and HMCECS, started at the mode, with the Hessian there as a dense mass matrix."""

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import HMCECS, NUTS, init_to_value
from numpyro.infer.hmc import hmc

from race import by_hand, forms

CHAINS, WARMUP = 32, 4
NUTS_SETTINGS = {
    "flights_logistic": {"step_size": 0.4, "max_tree_depth": 3},
    "covertype_logistic": {"step_size": 0.4, "max_tree_depth": 3},
    "bike_negbinomial": {"step_size": 0.55, "max_tree_depth": 2},
}
HMCECS_SETTINGS = {"degree": 2, "blocks": 100, "warmup": 50}
HMCECS_BATCH = {"flights_logistic": 300, "covertype_logistic": 1000, "bike_negbinomial": 1000}


def nuts(entry):
    """Vectorised chains share one matrix product. Whitening is the same as a dense mass matrix."""
    posterior, settings = entry.posterior, entry.settled(NUTS_SETTINGS[entry.name])
    density, log_density = forms.sparse_density(posterior), forms.Whitened(posterior)

    init, sample = hmc(potential_fn_gen=lambda *given: lambda z: -log_density(z, *given))

    def begin(z, key, given):
        options = {"adapt_step_size": False, "adapt_mass_matrix": False, **settings}
        return init(z, 0, model_args=given, rng_key=key, **options)

    def run():
        mode, root = by_hand.laplace(density)
        given, keys = (
            log_density.arguments(mode, root),
            jax.random.split(jax.random.key(entry.seed), CHAINS),
        )
        start = np.random.default_rng(entry.seed).normal(size=(CHAINS, len(mode)))
        states = jax.jit(jax.vmap(begin, (0, 0, None)))(start, keys, given)
        advance = jax.jit(jax.vmap(sample, (0, None)))
        while True:
            states = advance(states, given)
            entry.notes["acceptance"] = round(
                float(np.mean(np.asarray(states.mean_accept_prob))), 2
            )
            theta = mode + np.asarray(states.z) @ root.T
            yield forms.constrained(posterior, theta) if np.asarray(states.i)[0] > WARMUP else []

    return run()


class Rows(distributions.Distribution):
    """The model's own likelihood, as a distribution of the response."""

    support = distributions.constraints.real

    def __init__(self, log_likelihood, rows):
        self.log_prob = log_likelihood
        super().__init__(batch_shape=(rows,))


def hmcecs(entry):
    posterior = entry.posterior
    settings = entry.settled(HMCECS_SETTINGS | {"batch_size": HMCECS_BATCH[entry.name]})
    density, data = forms.sparse_density(posterior), jax.device_put(posterior.data)
    log_prior, log_likelihood = forms.in_jax(posterior)

    def model(data):
        flat = distributions.Normal(0, 1).expand([density.dimension]).to_event().mask(False)
        theta = numpyro.sample("theta", flat)
        numpyro.factor("prior", log_prior(theta))
        with numpyro.plate("rows", len(data["y"]), settings["batch_size"]) as index:
            x = data["x"][index]
            rows = Rows(lambda y: log_likelihood(theta, {"x": x, "y": y}), len(index))
            numpyro.sample("y", rows, obs=data["y"][index])

    def run():
        mode, root = by_hand.laplace(density)
        anchor = {"theta": jax.device_put(mode)}
        inner = NUTS(
            model,
            dense_mass=True,
            inverse_mass_matrix=jax.device_put(root @ root.T),
            init_strategy=init_to_value(values=anchor),
            max_tree_depth=5,
            step_size=0.4,
            adapt_mass_matrix=False,
        )
        proxy = HMCECS.taylor_proxy(anchor, settings["degree"])
        kernel = HMCECS(inner, num_blocks=settings["blocks"], proxy=proxy)
        state = kernel.init(jax.random.key(entry.seed), settings["warmup"], None, (data,), {})

        @jax.jit
        def advance(state, data):
            def step(state, _):
                state = kernel.sample(state, (data,), {})
                return state, state.z["theta"]

            return jax.lax.scan(step, state, length=10)

        while True:
            state, block = advance(state, data)
            warm = int(state.hmc_state.i) > settings["warmup"]
            yield forms.constrained(posterior, block) if warm else []

    return run()
