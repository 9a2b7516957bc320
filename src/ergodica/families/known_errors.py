"""`y | se(s)`: each row's scale is s, or √(s² + sigma²) with `sigma=TRUE`."""

import numpy as np

from ergodica.backend.arrays import namespace
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.wrapper import WrappedFamily


class KnownErrors(WrappedFamily):
    """A location-scale family whose rows come with their standard errors."""

    def __init__(self, base: NumericFamily, has_sigma: bool) -> None:
        super().__init__(base)
        self.dispersion, self.information_power = base.dispersion if has_sigma else None, 0

    def inner(self, known: Known, aux: Aux) -> Aux:
        se = known.se
        return [namespace(se).sqrt(se**2 + aux[0] ** 2) if self.dispersion else se]

    def outer(self, slopes: list[np.ndarray], known: Known, aux: Aux) -> list[np.ndarray]:
        return [slopes[0], *(slopes[1] / (1 + (known.se / sigma) ** 2) for sigma in aux)]
