"""The entrants. Each is a function of an `Entry` that returns a generator of answers.

The function itself is not timed: it only puts the table in the form that the entrant reads. All
that the generator does is timed. Each library is imported only in its own entrant's process.
"""

from importlib import import_module
from typing import NamedTuple


class Entrant(NamedTuple):
    label: str
    function: str
    cap: float  # seconds, short where NUTS-grade is plainly out of reach

    def load(self):
        module, function = self.function.split(".")
        return getattr(import_module(f"{__name__}.{module}"), function)


ENTRANTS = {
    "ergodica": Entrant("Ergodica", "ours.default", 120),
    "formula": Entrant("Ergodica, by formula", "ours.by_formula", 120),
    "nutpie": Entrant("nutpie, dense", "with_nutpie.dense", 60),
    "nutpie-indexed": Entrant("nutpie, indexed", "with_nutpie.indexed", 120),
    "nutpie-merged": Entrant("nutpie, rows merged", "with_nutpie.merged", 60),
    "numpyro": Entrant("NumPyro NUTS", "with_numpyro.nuts", 120),
    "hmcecs": Entrant("NumPyro HMCECS", "with_numpyro.hmcecs", 45),
    "sghmc": Entrant("BlackJAX SGHMC-CV", "with_blackjax.sghmc", 30),
    "hmc": Entrant("whitened HMC", "with_blackjax.hmc", 120),
    "laplace": Entrant("Laplace", "at_the_mode.laplace", 60),
    "glum": Entrant("glum", "at_the_mode.point", 60),
}
