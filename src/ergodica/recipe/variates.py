"""The laws of a relativistic momentum's mass, which `jax.random` lacks or draws unstably."""

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jax, jnp


def inverse_gaussian(normal: Array, uniform: Array, variance: Array) -> Array:
    """Inverse Gaussian draws with mean 1 (Michael, Schucany and Haas 1976).

    Unlike `jax.random.wald`, this does not cancel at a large variance, and allows a variance of 0.
    """
    xp, half = namespace(normal), variance * normal**2 / 2
    root = 1 + half + xp.sqrt(half * (2 + half))
    return xp.where(uniform * (1 + root) < 1, root, 1 / root)


def generalised_inverse_gaussian(key: Array, order: float, concentration: Array) -> Array:
    """Draws from the density ∝ x^(order − 1)·exp(−concentration·(x + 1/x)/2), for order ≥ 1.

    The law of log x is log-concave, so it lies under a flat top with two exponential tails
    (Devroye 2014). Where the tails begin affects the cost of rejection, and never the law.
    """
    radius = jnp.hypot(concentration, order)
    excess = concentration * (concentration / (radius + order))

    def log_density(x: Array) -> Array:  # of log x, measured from its mode
        return -2 * excess * jnp.sinh(x / 2) ** 2 - order * (jnp.expm1(x) - x)

    def tail_length(edge: Array) -> Array:
        return 1 / (excess * jnp.sinh(edge) + order * jnp.expm1(edge))

    reach = 2 * jnp.arcsinh(jnp.sqrt(0.5 / excess))
    width = jnp.asarray((2 / order) ** 0.5 + 1 / order, reach.dtype)
    left, right = -jnp.minimum(reach, width), jnp.minimum(reach, jnp.log1p(width))
    left_area = -tail_length(left) * jnp.exp(log_density(left))
    right_area = tail_length(right) * jnp.exp(log_density(right))

    def propose(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, kept, done = carry
        key, subkey = jax.random.split(key)
        place, depth, height = jax.random.uniform(subkey, (3, *kept.shape), kept.dtype)
        flat = left - left_area + place * (left_area + right - left + right_area)
        edge = jnp.clip(flat, left, right)
        in_tail, fall = edge != flat, -jnp.log1p(-depth)
        x = jnp.where(in_tail, edge + fall * tail_length(edge), flat)
        log_envelope = jnp.where(in_tail, log_density(edge) - fall, 0)
        rejected = jnp.log(height) > log_density(x) - log_envelope
        return key, jnp.where(done, kept, x), done | ~rejected

    start = (key, jnp.zeros_like(reach), jnp.zeros(reach.shape, bool))
    _, x, _ = jax.lax.while_loop(lambda carry: ~carry[2].all(), propose, start)
    return jnp.exp(x) * (radius + order) / concentration
