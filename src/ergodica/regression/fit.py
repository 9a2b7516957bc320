"""`eg.regression`. It imports the slow modules only once its progress bar is showing."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from ergodica.run.progress import reporting

if TYPE_CHECKING:
    from ergodica.regression.result import RegressionFit


class SampleOptions(TypedDict, total=False):
    """The keywords of `eg.sample`."""

    sampler: Any
    chains: int
    draws: int
    warmup: int | None
    thin: int | None
    init: Any
    seed: int
    progress: bool | None
    checkpoint: str | PathLike[str] | None
    keep_draws: bool
    network: bool | None


def regression(
    formula: str,
    table: Any,
    family: str = "gaussian",
    prior_scale: float | None = None,
    *,
    priors: Mapping[str, str] | None = None,
    weights: str | None = None,
    df: float | None = None,
    link: str | None = None,
    prior_only: bool = False,
    **options: Unpack[SampleOptions],
) -> "RegressionFit":
    """Fit a generalised linear model. Rows with a missing value, or of weight 0, are dropped.

    Args:
        formula: as in `"I(delay > 15) ~ hour + log(distance) + C(month) + (1|carrier)"`.
        table: a pandas or Polars frame, a dict of columns, a structured array, or the path of a
            file or folder that `ergodica fit` reads. Parquet and memory maps may be larger than
            memory.
        family: "gaussian", "student", "bernoulli", "binomial", "poisson", "negbinomial", "gamma",
            "categorical", "ordinal", "lognormal", "weibull", "exponential", "beta",
            "beta_binomial", "zero_inflated_" before "poisson" or "negbinomial", or "hurdle_" before
            those, "gamma" or "lognormal".
        prior_scale: S puts N(0, S) on every coefficient as written, the intercept too. By
            default, the priors follow the scale of the data.
        priors: by term or parameter, as in `{"x": "normal(0, 1)", "sd(g)": "halfnormal(2)"}`.
        weights: a column that multiplies each row's log likelihood, like `y | weights(w) ~ x`.
        df: the degrees of freedom of the family student, by default 4.
        link: that of the mean, if not the family's own: "logit", "probit", "cloglog", "log" or
            "identity".
        prior_only: whether to sample the prior alone, to see what it predicts.
        options: for `eg.sample`, such as `seed` and `draws`.

    Examples:
        >>> import ergodica as eg
        >>> table = {"y": [1.2, 1.9, 3.1, 4.2, 4.8, 6.1], "x": range(6), "g": list("ababab")}
        >>> fit = eg.regression("y ~ x + g", table)
        >>> list(fit.draws)
        ['Intercept', 'x', 'g=b', 'sigma']
        >>> list(fit.predict_table({"x": [2.5], "g": ["a"]}))
        ['mean', 'sd', 'lower', 'upper', 'mean_lower', 'mean_upper']
    """
    with reporting(options.get("progress")) as report:
        from ergodica.regression.problem import pose
        from ergodica.regression.resuming import fit_or_resume

        given: dict[str, Any] = {"priors": priors, "weights": weights, "df": df, "link": link}
        given |= {"prior_only": prior_only, "report": report}
        posing = partial(pose, formula, table, family, prior_scale, **given)
        return fit_or_resume(posing, dict(options), report)
