"""What to write in place of the terms and options of mgcv, brms and Bambi that are lacking."""

_SURFACE = (
    "There are no tensor products. For a surface write s(x, z), or s(scale(x), scale(z)) if the "
    "two have different units. For a slope that changes smoothly with x, write s(x, by=z)."
)
_PROCESS = "There are no Gaussian processes. The nearest is a smooth: s(x, k=40), or s(x, z)."
_SERIES = "There is no autocorrelation. A smooth of time, such as s(t, k=40), takes up slow drift."
_SPATIAL = "There is no term for neighbouring areas. Write s(lon, lat), or (1|area)."
_BY_GROUP = "For a curve in each level of g, write g + s(x, by=g)."
_CYCLIC = "No smooth is cyclic. For a cyclic spline with no penalty write cr(x, df=8, cyclic=TRUE)."
_ONE_PENALTY = "The penalty is always on the second derivative, so leave it out."

FUNCTIONS = {
    **dict.fromkeys(["te", "t2", "ti"], _SURFACE),
    **dict.fromkeys(["gp", "hsgp"], _PROCESS),
    "standardize": "Write scale(x).",
    "lo": "There is no local regression. For a smooth curve, write s(x).",
    "pspline": "For a penalised spline, write s(x).",
    "mo": "There are no monotonic effects. Write C(x) for an effect of each level, or s(x).",
    "me": "There is no term for a predictor's measurement error. Write x to take it as exact.",
    "mi": "Missing predictors are not imputed, and their rows are dropped. Impute them beforehand.",
    "cs": "There are no category-specific effects. The family categorical has a slope by level.",
    **dict.fromkeys(["mm", "mmc"], "There is no multiple membership. Write (1|g1) + (1|g2)."),
    "gr": "A group term takes no options. Write (1|g).",
    **dict.fromkeys(["ar", "ma", "arma", "cosy", "unstr", "fcor", "ar1"], _SERIES),
    **dict.fromkeys(["frailty", "cluster"], "For an effect that a group shares, write (1|g)."),
    "strata": "For a Weibull baseline in each level of g, write `t ~ g; shape ~ g`.",
    **dict.fromkeys(["car", "sar"], _SPATIAL),
}

BASES = {
    **dict.fromkeys(["cc", "cp"], _CYCLIC),
    "re": "Write a group term: (1|g) for an intercept in each level, or (0 + x|g) for a slope.",
    **dict.fromkeys(["fs", "sz"], _BY_GROUP),
    "mrf": _SPATIAL,
    **dict.fromkeys(
        ["ts", "cs"],
        "Leave it out. To shrink the line as well, give `linear(x)` a prior, such as horseshoe().",
    ),
}
OTHER_BASES = 'Every smooth is a thin plate spline, bs="tp", so leave it out.'

OPTIONS = {
    "fx": "Every smooth has a penalty. For a spline with none, write ns(x, df=9).",
    "m": _ONE_PENALTY,
    "sp": 'The wiggliness is learnt. To limit it, set a prior, as in {"sds": "normal(0, 1)"}.',
    "df": "The wiggliness is learnt, and k sets the most that it can be, as in s(x, k=20).",
    "id": "Each smooth learns a wiggliness of its own, so leave it out.",
    "pc": "A smooth has a mean of 0 over the rows, and is fixed at no point, so leave it out.",
    "knots": "The knots follow the data. For knots of your own, write ns(x, knots=c(1, 2)).",
}
OTHER_OPTIONS = "Its options are k and by, as in s(x, k=20, by=g)."
