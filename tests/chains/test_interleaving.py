import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from known import LINEAR

from ergodica.chains.interleaving import Interleaving
from ergodica.chains.setup import Draws
from ergodica.run.record import DrawRecord


@given(each=st.integers(1, 9), draws=st.integers(1, 700), cuts=st.lists(st.integers(0, 700)))
def test_chains_take_each_walkers_draws_once_in_order_however_they_arrive(each, draws, cuts):
    interleaving = Interleaving(each)
    made = interleaving.needed(draws)
    assert interleaving.available(made - 1) < draws <= interleaving.available(made)
    labels = np.stack(np.indices((2 * each, made)), -1)  # each draw is its walker and its number
    record = DrawRecord(interleaving)
    for part in np.split(labels, sorted(cuts), axis=1):
        record = record.extended(LINEAR, Draws(part, {}), draws)
    walkers, numbers = np.moveaxis(record.draws().theta, -1, 0)
    assert walkers.shape == (2, draws)
    np.testing.assert_array_equal(walkers, record.walkers() + np.array([[0], [each]]))
    for walker in range(2 * each):
        own = numbers[walkers == walker]
        np.testing.assert_array_equal(own, np.arange(len(own)))
