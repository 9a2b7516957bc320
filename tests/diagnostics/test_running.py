import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from ergodica.diagnostics.running import RunningMixing, beyond_chance


def in_pieces(values, cuts):
    first, *rest = np.split(values, sorted(cuts), axis=1)
    running = RunningMixing.of(first, np.ones(first.shape[:2]))
    for piece in rest:
        running = running.extended(piece, np.ones(piece.shape[:2]))
    return running.summary()


@given(st.sets(st.integers(1, 39)))
def test_the_summary_does_not_depend_on_how_the_draws_come(cuts):
    values = np.random.default_rng(0).normal(1e4, 2, (3, 40, 2)).cumsum(1)
    found, flat = in_pieces(values, cuts), values.reshape(-1, 2)
    np.testing.assert_allclose(found, in_pieces(values, []), rtol=1e-9)
    np.testing.assert_allclose(found[:2], [flat.mean(0), flat.std(0, ddof=1)], rtol=1e-9)


def test_an_autoregression_has_its_known_effective_size():
    noise = np.random.default_rng(0).normal(size=(4, 1100, 400))
    sizes = in_pieces(signal.lfilter([1], [1, -0.5], noise, axis=1)[:, 100:], [333]).ess
    assert abs(sizes.mean() - 4000 / 3) < 4 * sizes.std() / len(sizes) ** 0.5


def test_r_hat_sees_a_chain_that_is_apart():
    values = np.random.default_rng(0).normal(size=(4, 1000, 2))
    values[0, :, 1] += 0.5
    together, apart = in_pieces(values, [1, 500]).r_hat
    assert together < 1.01 < apart


def test_among_many_columns_only_the_bad_ones_are_beyond_chance():
    values = np.random.default_rng(0).standard_normal((4, 150, 20_000), np.float32)
    values[0, :, 0] += 1
    values[..., 1] = signal.lfilter([1], [1, -0.6], values[..., 1])
    summary = in_pieces(values, [70])
    assert (summary.r_hat > 1.01).sum() > 10 and (summary.ess < 500).sum() > 10
    judged = beyond_chance(summary, 4, 150)
    assert np.flatnonzero(judged.r_hat > 1.01).tolist() == [0]
    assert np.flatnonzero(judged.ess[1:] < 500).tolist() == [0]
