"""The families by name."""

import difflib
import math
import re
from numbers import Real

from ergodica.errors import SettingError
from ergodica.families.bernoulli import Bernoulli
from ergodica.families.binomial import Binomial
from ergodica.families.categorical import Categorical
from ergodica.families.family import Family
from ergodica.families.gamma import Gamma
from ergodica.families.gaussian import Gaussian
from ergodica.families.negbinomial import NegativeBinomial
from ergodica.families.ordinal import Ordinal
from ergodica.families.poisson import Poisson
from ergodica.families.student import Student

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(Gaussian(), Student(), Bernoulli(), Binomial(), Poisson(), NegativeBinomial(), Gamma()),
        *(Categorical(), Ordinal()),
    )
}
_OTHER_NAMES = {"normal": "gaussian", "logistic": "bernoulli", "logit": "bernoulli"}
_OTHER_NAMES |= {"t": "student", "cumulative": "ordinal", "multinomial": "categorical"}
_OTHER_NAMES |= {"negativebinomial": "negbinomial", "nb": "negbinomial", "binary": "bernoulli"}
_OTHER_NAMES |= {"studentt": "student", "linear": "gaussian"}
_INSTEAD = {
    "lognormal": "Write the response as log(y), with the family gaussian.",
    "exponential": "The family gamma includes it.",
    "quasipoisson": "For over-dispersed counts, use negbinomial.",
    "probit": "The family bernoulli has the logit link.",
}


def find_family(name: str, df: float | None = None) -> Family:
    spelling = str(name).lower()
    if spelling not in FAMILIES:
        raise SettingError(
            f"There is no family {name!r}.{_guess(spelling)} Choose from {', '.join(FAMILIES)}."
        )
    if df is None:
        return FAMILIES[spelling]
    if spelling != "student":
        raise SettingError(f"df is for the family student, but the family is {spelling}.")
    if not (isinstance(df, Real) and 0 < float(df) < math.inf):
        raise SettingError(f"df is the degrees of freedom, a positive number, but is {df!r}.")
    return Student(float(df))


def _guess(name: str) -> str:
    """Only for a slip or a synonym: `lognormal` is spelt like `normal`, and is another model."""
    if (letters := re.sub("[^a-z]", "", name)) in _INSTEAD:
        return f" {_INSTEAD[letters]}"
    nearest = difflib.get_close_matches(letters, [*FAMILIES, *_OTHER_NAMES], n=1, cutoff=0.82)
    return "".join(f" Did you mean {_OTHER_NAMES.get(word, word)}?" for word in nearest)
