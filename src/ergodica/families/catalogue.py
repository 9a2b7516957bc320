"""The families by name, and their composition with links, censoring, truncation and known errors.

Each module of this package offers families by listing them in its `OFFERED`.
"""

from importlib import import_module
from pkgutil import iter_modules

from ergodica import families
from ergodica.errors import ModelError
from ergodica.families.censoring import Censored, Truncated
from ergodica.families.family import Family
from ergodica.families.known_errors import KnownErrors
from ergodica.families.links import Linked
from ergodica.families.numeric import NumericFamily
from ergodica.families.spellings import no_such_family, no_such_link

_MODULES = [import_module(f"{families.__name__}.{x.name}") for x in iter_modules(families.__path__)]
_OFFERED = {x.name: x for module in _MODULES for x in vars(module).get("OFFERED", ())}
FAMILIES: dict[str, Family] = dict(sorted(_OFFERED.items()))


def find_family(name: str, df: float | None = None) -> Family:
    if (family := FAMILIES.get(str(name).lower())) is None:
        raise no_such_family(name, FAMILIES)
    return family if df is None else family.with_df(df)


def composed(
    family: Family,
    link: str | None = None,
    *,
    se: bool = False,
    sigma: bool = False,
    cens: bool = False,
    trunc: bool = False,
) -> Family:
    """The family with this link, for a response with these additions. `sigma` is that of `se`."""
    spelling = family.links[0] if link is None else str(link).lower()
    if spelling not in family.links:
        raise no_such_link(link, family)
    if se and not family.is_location_scale:
        raise ModelError(
            f"se() needs the family gaussian or student, but the family is {family.name}."
        )
    if (cens or trunc) and not family.has_cdf:
        raise ModelError(
            f"The family {family.name} cannot be {'censored' if cens else 'truncated'}. These can: "
            f"{', '.join(name for name, other in FAMILIES.items() if other.has_cdf)}."
        )
    if isinstance(family, NumericFamily):
        family = KnownErrors(family, sigma) if se else family
        family = Censored(family) if cens else family
        family = Truncated(family) if trunc else family
    if spelling == family.links[0]:
        return family
    return family.written_for(spelling) or Linked(family, spelling)
