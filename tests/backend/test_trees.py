from collections import OrderedDict
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica.backend import trees


class Pair(NamedTuple):
    left: object
    right: object


def containers(children):
    by_name = st.dictionaries(st.text("ab.", max_size=2), children, max_size=3)
    by_number = st.dictionaries(st.integers(0, 9), children, max_size=3)
    listed = st.lists(children, max_size=3)
    pairs = st.builds(Pair, children, children)
    return by_name | by_name.map(OrderedDict) | by_number | listed | listed.map(tuple) | pairs


def seen(tree):
    leaves, structure = trees.flatten(tree)
    return trees.named(tree), trees.map(str, tree), structure.unflatten(iter(leaves))


@given(st.recursive(st.none() | st.integers(), containers, max_leaves=8))
def test_leaves_have_the_same_order_and_names_with_jax_and_without(tree):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trees, "is_jax_in_use", lambda: False)
        without = seen(tree)
    assert without == seen(tree)
