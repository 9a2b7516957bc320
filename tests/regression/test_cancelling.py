import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ergodica.regression.coordinates.cancelling import narrowed, widened


@given(seed=st.integers(0, 2**32), count=st.integers(2, 4))
def test_the_map_has_its_stated_inverse_and_jacobian(seed, count):
    rng, size = np.random.default_rng(seed), count * (count + 1) // 2
    levers, point = rng.normal(0, 300, count - 1), rng.normal(size=(size, 1))
    point[1:count] -= np.log(abs(levers[:, None]))
    hyper, log_jacobian = narrowed(point, levers)
    ahead, behind = (narrowed(point + step * np.eye(size), levers)[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(widened(hyper, levers), point, atol=1e-9)
    np.testing.assert_allclose(
        np.linalg.slogdet((ahead - behind) / 2e-6)[1], log_jacobian, atol=1e-6
    )
