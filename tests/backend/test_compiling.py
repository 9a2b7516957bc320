import numpy as np
import pytest

from ergodica.backend.compiling import compiled

product = compiled(lambda _, left, right: left @ right)


@pytest.mark.parametrize("batch", [(), (4,)])
@pytest.mark.parametrize("columns", [1, 32])
def test_a_product_keeps_every_digit_of_its_factors(batch, columns):
    left = np.random.default_rng(0).normal(size=(*batch, 256, 64)).astype(np.float32)
    picks = np.broadcast_to(np.eye(64, columns, dtype=np.float32), (*batch, 64, columns))
    np.testing.assert_array_equal(product(None, left, picks), left[..., :columns])


@pytest.mark.cpu
def test_a_cpu_is_not_asked_for_its_slow_products():
    square = np.ones((2, 2), np.float32)
    assert "HIGHEST" not in product.jitted.lower(None, square, square).as_text()
