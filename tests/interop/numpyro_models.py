"""NumPyro models in the styles of its tutorials. Each maker gives a model and its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from interop.bridged import table
from jax.experimental import sparse
from numpyro import deterministic, factor, handlers, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.contrib.hsgp.approximation import hsgp_squared_exponential
from numpyro.infer.reparam import LocScaleReparam, TransformReparam


def subsampled(rows):
    def model(x, y, batch=10):
        b = sample("b", dist.Normal(0, 5).expand([3]).to_event(1))
        sigma = sample("sigma", dist.HalfNormal(2))
        deterministic("variance", sigma**2)
        with plate("rows", len(y), subsample_size=batch):
            mean = deterministic("mean", numpyro.subsample(x, event_dim=1) @ b)
            sample("y", dist.Normal(mean, sigma), obs=numpyro.subsample(y, event_dim=0))

    return model, table(rows)[:2]


def indexed_by_the_plate(rows):
    def model(x, y, batch=10):
        b = sample("b", dist.Normal(jnp.zeros(3), 2))
        with plate("rows", x.shape[0], subsample_size=batch) as index:
            sample("y", dist.Bernoulli(logits=x[index] @ b), obs=y[index])

    x, y, _ = table(rows)
    return model, (jnp.asarray(x), jnp.asarray(y > 1, int))


def hierarchical(rows):
    @handlers.reparam(config={"effect": LocScaleReparam(0)})
    def model(group, x, y):
        mean, spread = sample("mean", dist.Normal(0, 3)), sample("spread", dist.LogNormal(0, 0.3))
        with plate("groups", len(np.unique(group))):
            effect = sample("effect", dist.Normal(mean, spread))
        slope = sample("slope", dist.Normal())
        with plate("rows", len(y)):
            sample("y", dist.Poisson(jnp.exp(effect[group] + slope * x[:, 0])), obs=y)

    x, y, group = table(rows)
    return model, (group, x, np.random.default_rng(1).poisson(np.exp(0.3 * y - 1)))


def ordinal(rows):
    def model(x, y):
        b = sample("b", dist.Normal(), sample_shape=(3,))
        ordered = dist.transforms.OrderedTransform()
        cuts = sample("cuts", dist.TransformedDistribution(dist.Normal().expand([2]), ordered))
        sample("y", dist.OrderedLogistic(jnp.dot(x, b), cuts), obs=y)

    x, y, _ = table(rows)
    return model, (x, np.digitize(y, [0, 1.5]))


def correlated(rows):
    def model(y):
        scales = sample("scales", dist.HalfCauchy(jnp.ones(3)))
        root = sample("root", dist.LKJCholesky(3, 2.0))
        deterministic("correlation", (root @ root.T)[0, 1])
        with plate("rows", len(y)):
            sample("y", dist.MultivariateNormal(scale_tril=scales[:, None] * root), obs=y)

    return model, (table(rows)[0] @ np.triu(np.ones((3, 3))),)


def mixture(rows):
    def model(y):
        weights = sample("weights", dist.Dirichlet(jnp.ones(3)))
        centres = sample("centres", dist.Normal(jnp.array([-5.0, 0, 5]), 0.5).to_event(1))
        sample("y", dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(centres)), obs=y)

    x, _, group = table(rows)
    return model, (x[:, 0] + 5 * (group % 3 - 1),)


def dependent_bounds(rows):
    def model(y):
        high = sample("high", dist.Uniform(0.5, 4))
        scale = sample("scale", dist.Uniform(0.1, high))
        centre = sample("centre", dist.TruncatedNormal(0, 2, low=-scale))
        sample("y", dist.StudentT(4, centre, scale).expand([len(y)]).to_event(1), obs=y)

    return model, (table(rows)[1],)


def masked_and_scaled(rows):
    def model(x, y, weights):
        b = sample("b", dist.Normal().expand([3]))
        with plate("rows", len(y)), handlers.mask(mask=~np.isnan(y)), handlers.scale(scale=weights):
            sample("y", dist.Normal(x @ b), obs=y)

    x, y, group = table(rows)
    return model, (x, np.where(group == 2, np.nan, y), 1 + group / 2)


def several_sites(rows):
    def model(x, y, pilot):
        b, sigma = sample("b", dist.Normal().expand([3])), sample("sigma", dist.Exponential())
        mean, seen = x @ b, y < 2
        sample("seen", dist.Normal(mean[seen], sigma), obs=y[seen])
        factor("censored", jax.scipy.stats.norm.logsf(2, mean[~seen], sigma))
        sample("pilot", dist.Normal(b[0], 1), obs=pilot)
        factor("penalty", -jnp.abs(b).sum())

    return model, (*table(rows)[:2], np.array([0.3, 0.6, 0.1]))


def summed_by_hand(rows):
    def model(x, y):
        b, sigma = sample("b", dist.Normal().expand([3])), sample("sigma", dist.Exponential())
        residual = y - x @ b
        factor("y", -0.5 * residual @ residual / sigma**2 - len(y) * jnp.log(sigma))

    return model, table(rows)[:2]


def centred_in_a_fixed_plate(rows):
    x, y, _ = map(jnp.asarray, table(rows))

    def model():
        b = sample("b", dist.Normal().expand([3]))
        level = sample("level", dist.Normal(y.mean(), 2 * y.std()))
        with plate("rows", rows):
            sample("y", dist.Normal(level + (x - x.mean(0)) / x.std(0) @ b), obs=y)

    return model, ()


def lagged_errors(rows):
    def model(x, y):
        b, carry = sample("b", dist.Normal().expand([3])), sample("carry", dist.Uniform(-1, 1))
        mean = x @ b
        sample("y", dist.Normal(mean[1:] + carry * (y - mean)[:-1]), obs=y[1:])

    return model, table(rows)[:2]


def network(rows):
    def model(x, label):
        first = sample("first", dist.Normal(jnp.zeros((3, 4))))
        second = sample("second", dist.Normal(jnp.zeros((4, 5))))
        sample("label", dist.Categorical(logits=jax.nn.relu(x @ first) @ second), obs=label)

    x, _, group = table(rows)
    return model, (x, group)


def nested_plates(rows):
    def model(x, counts):
        with plate("items", 3):
            level, phi = sample("level", dist.Normal()), sample("phi", dist.Gamma(2, 1))
            with plate("rows", len(x)):
                mean = jax.nn.softplus(level + x[:, None])
                sample("counts", dist.NegativeBinomial2(mean, phi), obs=counts)

    x, y, _ = table(rows)
    return model, (y, np.round(x**2).astype(int))


def censored(rows):
    def model(x, y, is_censored):
        latent = dist.Normal(x @ sample("b", dist.Normal().expand([3])))
        sample("y", dist.RightCensoredDistribution(latent, censored=is_censored), obs=y)

    x, y, _ = table(rows)
    return model, (x, np.minimum(y, 2), y > 2)


def dirichlet_cutpoints(rows):
    def model(x, y):
        eta = x @ sample("b", dist.Normal().expand([3]))
        ordered = dist.transforms.SimplexToOrderedTransform()
        with handlers.reparam(config={"cuts": TransformReparam()}):
            prior = dist.TransformedDistribution(dist.Dirichlet(jnp.ones(5)), ordered)
            cuts = sample("cuts", prior)
        with plate("rows", len(y)):
            sample("y", dist.OrderedLogistic(eta, cuts), obs=y)

    x, _, group = table(rows)
    return model, (x, group)


def basis_functions(rows):
    def model(x, y):
        length = sample("length", dist.InverseGamma(6, 6))
        curve = hsgp_squared_exponential(x, alpha=1.0, length=length, ell=4.0, m=6)
        with plate("rows", len(y)):
            sample("y", dist.Normal(curve), obs=y)

    x, y, _ = table(rows)
    return model, (x[:, 0], y)


def zero_inflated(rows):
    def model(group, y):
        rate = jnp.exp(sample("effects", dist.ZeroSumNormal(1.0, (5,)))[group])
        sample("y", dist.ZeroInflatedPoisson(sample("gate", dist.Beta(2, 2)), rate), obs=y)

    _, y, group = table(rows)
    return model, (group, np.maximum(y, 0).astype(int))


SPLIT = [
    subsampled,
    indexed_by_the_plate,
    hierarchical,
    ordinal,
    correlated,
    mixture,
    dependent_bounds,
    masked_and_scaled,
    several_sites,
    summed_by_hand,
    centred_in_a_fixed_plate,
    lagged_errors,
    network,
    nested_plates,
    censored,
    dirichlet_cutpoints,
    basis_functions,
    zero_inflated,
]


def latent_for_each_row(rows):
    def model(y):
        spread = sample("spread", dist.HalfNormal())
        with plate("rows", len(y)):
            sample("y", dist.Normal(spread * sample("z", dist.Normal())), obs=y)

    return model, (table(rows)[1],)


def centred_predictor(rows):
    def model(x, y):
        mean = x @ sample("b", dist.Normal().expand([3]))
        sample("y", dist.Normal(mean - mean.mean()), obs=y)

    return model, table(rows)[:2]


def smoothed(rows):
    def model(y):
        rate = sample("rate", dist.Beta(2, 2))

        def step(level, value):
            sample("y", dist.Normal(level), obs=value)
            return rate * value + (1 - rate) * level, None

        scan(step, 0.0, jnp.asarray(y))

    return model, (table(rows)[1],)


def state_space(rows):
    def model(y):
        def step(level, value):
            level = sample("level", dist.LogNormal(jnp.log(level), 0.3))
            sample("y", dist.Normal(level), obs=value)
            return level, None

        scan(step, 1.0, jnp.asarray(y))

    return model, (table(rows)[1],)


def imputed(rows):
    def model(x, y):
        missing = np.flatnonzero(np.isnan(x))
        x = jnp.asarray(x).at[missing].set(sample("x", dist.Normal().expand([len(missing)])))
        sample("y", dist.Normal(sample("b", dist.Normal()) * x), obs=y)

    x, y, group = table(rows)
    return model, (np.where(group == 0, np.nan, x[:, 0]), y)


def sparse_design(rows):
    def model(x, y):
        sample("y", dist.Normal(x @ sample("b", dist.Normal().expand([3]))), obs=y)

    x, y, _ = table(rows)
    return model, (sparse.BCOO.fromdense(np.maximum(x, 0)), y)


def wider_than_long(rows):
    def model(x, y):
        sample("y", dist.Normal(x @ sample("b", dist.Normal(jnp.zeros(2 * rows)))), obs=y)

    return model, (np.random.default_rng(0).normal(size=(rows, 2 * rows)), table(rows)[1])


def gaussian_process(rows):
    def model(x, y):
        kernel = sample("variance", dist.LogNormal()) * jnp.exp(-((x[:, None] - x) ** 2))
        sample("y", dist.MultivariateNormal(0.0, kernel + jnp.eye(len(x))), obs=y)

    x, y, _ = table(rows)
    return model, (x[:, 0], y)


WHOLE = [
    (latent_for_each_row, "`z` has an entry for each row"),
    (centred_predictor, "at `y`, its rows depend on one another"),
    (smoothed, "at `y`, its rows pass through `scan`"),
    (state_space, "at `y`"),
    (imputed, "Drop or fill rows with missing values"),
    (sparse_design, "Make the matrix dense"),
    (gaussian_process, "basis functions"),
    (wider_than_long, "`b`"),
]
