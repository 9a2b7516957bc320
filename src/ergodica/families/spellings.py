"""Messages for the names that R, brms and others give to families and links, with ours."""

import difflib
import re
from collections.abc import Collection

from ergodica.errors import SettingError
from ergodica.families.family import Family

_SYNONYMS = {
    "gaussian": "normal linear",
    "student": "t studentt",
    "bernoulli": "logistic logit binary",
    "negbinomial": "negativebinomial nb negbin nbinom negbinom",
    "ordinal": "cumulative ordered polr",
    "categorical": "multinomial multinom",
    "beta": "betafamily betar betareg",
    "beta_binomial": "betabinom",
    "zero_inflated_poisson": "zip zipoisson",
    "zero_inflated_negbinomial": "zinb zeroinflatednegativebinomial",
    "hurdle_negbinomial": "hurdlenegativebinomial",
    "hurdle_gamma": "zigamma zeroinflatedgamma",
    "hurdle_lognormal": "zeroinflatedlognormal",
}
_FOR_TIMES = "For times, use weibull, lognormal, gamma or exponential, as in `t | cens(c) ~ x`."
_ADVICE = {
    "quasipoisson nbinom1 compoisson compois genpois discreteweibull geometric": (
        "For over-dispersed counts, use negbinomial."
    ),
    "quasibinomial": "For over-dispersed successes, use beta_binomial; for proportions, beta.",
    "probit": 'Write family="bernoulli", link="probit".',
    "cloglog": 'Write family="bernoulli", link="cloglog".',
    "tobit": "Use gaussian, and say which rows are censored, as in `y | cens(-(y <= 0)) ~ x`.",
    "truncatedpoisson ztpoisson": "Use poisson, with `y | trunc(lb=1) ~ x`.",
    "truncatednbinom2 ztnegbinomial": "Use negbinomial, with `y | trunc(lb=1) ~ x`.",
    "cox coxph loglogistic gompertz frechet genextremevalue inversegaussian wald": _FOR_TIMES,
    "shiftedlognormal exgaussian wiener": "The nearest is lognormal.",
    "tweedie tw": "For amounts with zeros, use hurdle_gamma or hurdle_lognormal.",
    "zeroinflatedbeta zerooneinflatedbeta ordbeta xbeta": (
        "Fit beta to the rows between 0 and 1, and bernoulli to I(y == 0) or I(y == 1): "
        "the parts are independent."
    ),
    "zeroinflatedbinomial zeroinflatedbetabinomial": "The nearest is beta_binomial.",
    "sratio cratio acat hurdlecumulative": "The family ordinal is the cumulative model.",
    "skewnormal asymlaplace zeroinflatedasymlaplace": "For outliers, use student.",
    "dirichlet dirichletmultinomial logisticnormal vonmises mixture customfamily": (
        "Nothing here stands in for it, but eg.Model takes any likelihood."
    ),
}
_OURS = {word: ours for ours, words in _SYNONYMS.items() for word in words.split()}
_INSTEAD = {word: advice for words, advice in _ADVICE.items() for word in words.split()}
_CALL = re.compile(r"""\s*([\w.:]+)\s*\(\s*(?:link\s*=\s*)?["']?(\w*)["']?\s*(?:,.*)?\)\s*""")


def no_such_family(name: object, names: Collection[str]) -> SettingError:
    """The error for an unknown family, with a guess only for a typing slip or a synonym."""
    call = _CALL.fullmatch(str(name))
    word, link = call.groups() if call else (str(name), "")
    if word == "brmsfamily":
        word, link = link, ""
    letters = re.sub("[^a-z0-9]", "", word.rpartition(":")[2].lower())
    ours = {own.replace("_", ""): own for own in names} | _OURS
    advice = ""
    if letters in _INSTEAD:
        advice = f" {_INSTEAD[letters]}"
    elif nearest := difflib.get_close_matches(letters, ours, n=1, cutoff=0.82):
        advice = f" Did you mean {ours[nearest[0]]}?"
        if call:
            given = f', link="{link}"' if link else ""
            advice = f' Write family="{ours[nearest[0]]}"{given}, with no brackets.'
    return SettingError(f"There is no family {name!r}.{advice} Choose from {', '.join(names)}.")


def no_such_link(link: object, family: Family) -> SettingError:
    own, *others = family.links
    choice = f"Its link is {own}" + (f", or else {', '.join(others)}." if others else ".")
    if link == "log" and family.response in ("positive", "non-negative"):
        choice += " Its terms already add up to the mean of log(y), so leave the link out."
    return SettingError(f"The family {family.name} has no link {link!r}. {choice}")
