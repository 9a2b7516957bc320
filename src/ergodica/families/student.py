"""y ~ StudentT(df, η, sigma)."""

import math
from numbers import Real

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.errors import SettingError
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.location_scale import LocationScale
from ergodica.families.standard import StudentT


class Student(LocationScale):
    name = "student"

    def __init__(self, df: float = 4.0) -> None:
        self.df, self.standard = df, StudentT(df)

    def with_df(self, df: float) -> "Student":
        if not (isinstance(df, Real) and 0 < float(df) < math.inf):
            raise SettingError(f"df is the degrees of freedom, a positive number, but is {df!r}.")
        return Student(float(df))

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return (self.df + 1) / (self.df + 3) / aux[0] ** 2


OFFERED = [Student()]
