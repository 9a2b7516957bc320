"""The cure for each mistake that is known by a name, or by JAX's complaint."""

import difflib
import re
from collections.abc import Collection

_OF_REGRESSIONS = "Only a fit from eg.regression has that."
_OF_TOPICS = "Only a fit from eg.topics has that."

FOR_ATTRIBUTES = {
    "loo": f"{_OF_REGRESSIONS} For a model of your own, write "
    "arviz.loo(fit.to_arviz(log_likelihood=True, model=model, table=data)). A topic model has "
    "fit.score(documents).",
    "predict_table": f"{_OF_REGRESSIONS} A model of your own has fit.predict(function, x), and a "
    "topic model fit.topic_weights(documents).",
    "plot": "The plots are plot_intervals, plot_traces and plot_predictive, and for a regression "
    "plot_effects.",
    **dict.fromkeys(["replicate", "formula", "family", "priors"], _OF_REGRESSIONS),
    **dict.fromkeys(["expected", "simulate", "average", "effects"], _OF_REGRESSIONS),
    **dict.fromkeys(["hypothesis", "plot_effects", "kfold"], _OF_REGRESSIONS),
    "log_evidence": "For a model of your own, write eg.log_evidence(fit, model, data).",
    **dict.fromkeys(["posterior_epred", "fitted"], "A regression has fit.expected(table)."),
    "posterior_predict": "A regression has fit.simulate(table).",
    **dict.fromkeys(
        ["conditional_effects", "conditional_smooths", "marginal_effects"],
        "A regression has fit.plot_effects(column).",
    ),
    "pp_check": "A regression has fit.plot_predictive().",
    **dict.fromkeys(
        ["fixef", "coef", "params", "VarCorr", "confint"], "Every parameter is in fit.summary()."
    ),
    "ranef": 'The effects of the groups g are fit.summary().filter(like="g[", axis=0), and their '
    'draws fit.to_arviz().posterior["g"].',
    "residuals": "Subtract fit.expected(table) from the response.",
    "prior_summary": "A regression has fit.priors.",
    "waic": "There is no WAIC. A regression has fit.loo() and fit.kfold().",
    **dict.fromkeys(["bridge_sampler", "bayes_factor"], "A regression has fit.log_evidence()."),
    **dict.fromkeys(["top_words", "topic_weights", "topics", "vocabulary", "score"], _OF_TOPICS),
    **dict.fromkeys(["samples", "get_samples", "posterior", "trace"], "The draws are fit.draws."),
}
"""Of a fit that lacks them."""

FOR_CALLS = {
    "predict": "It takes function(p, x) and an x of numbers. A regression predicts by "
    "fit.predict_table(table), and a topic model by fit.topic_weights(documents).",
    "compare": 'Give the fits together, as in eg.compare({"small": a, "large": b}).',
    "init": "Write sampler.init(jax.random.key(0), position), where the position holds numbers.",
    "step": "A sampler with a step size takes a jax.random.key, the state from sampler.init or the "
    "last step, and the gradient or, if it is exact, a function that returns the log density.",
}
"""Whatever went wrong in a function of this name."""

_KEYWORDS = {
    "draws": "num_samples n_samples samples iter iterations",
    "warmup": "num_warmup tune burn_in burnin",
    "seed": "random_seed random_state key rng rng_key",
    "step_size": "learning_rate lr eps epsilon",
    "table": "data frame newdata",
    "groups": "re_formula re_form include_group_specific",
    "prior_only": "sample_prior",
    "level": "prob probs conf_level alpha",
    "by": "group",
    "topics": "num_topics n_components k",
    "init": "init_params initvals start",
    "log_prior": "prior",
}
"""What other libraries call each of ours."""

_SAMPLER_SETTINGS = ("step_size", "batch_size", "temperature", "friction", "mass", "metric")

_UNNEEDED = {
    **dict.fromkeys(["cores", "threads", "n_jobs"], "Leave it out: a run uses every core."),
    **dict.fromkeys(
        ["target_accept", "target_accept_prob", "adapt_delta", "control"],
        "Leave it out: the sampler is tuned, and runs again with smaller steps if it diverges.",
    ),
}
"""Other libraries' options for sampling that have no counterpart."""

_COMPLAINTS = {
    "vmap_method": "The model runs at many points at once, so give jax.pure_callback "
    'vmap_method="sequential". It needs its derivatives too, from jax.custom_jvp.',
    "callbacks do not support JVP": "Every sampler needs gradients. Give the callback its "
    "derivatives with jax.custom_jvp, or write it with jax.numpy.",
    "Reverse-mode differentiation does not work": "Every sampler needs gradients. Write the loop "
    "with jax.lax.scan, for a fixed number of steps.",
    r"errors\.html#jax\.errors\.(Tracer|Concretization|NonConcrete)": "Your functions are given "
    "traced JAX arrays: use jax.numpy on them, and jnp.where in place of `if` or a mask.",
    r"<lambda>\(\) (takes|missing)": "Give that function the arguments that the manual lists.",
}


def for_complaint(error: Exception) -> str:
    """The cure for one of JAX's errors, or nothing."""
    return next((cure for sign, cure in _COMPLAINTS.items() if re.search(sign, str(error))), "")


def for_numbers(error: Exception) -> str:
    """The cure if NumPy or JAX could make no array of a value, or nothing."""
    signs = "not a valid JAX array type|could not convert string to float|inhomogeneous shape"
    return "Give a number, or an array of numbers." if re.search(signs, str(error)) else ""


def guess(word: str, known: Collection[str]) -> str:
    """What was probably meant, or nothing."""
    if word in _SAMPLER_SETTINGS and "chains" in known:
        return f"Did you mean a sampler's, as in sampler=eg.sghmc({word}=…)?"
    if word in _UNNEEDED and "chains" in known:
        return _UNNEEDED[word]
    if word in ("dispformula", "ziformula") and "formula" in known:
        parameter = "zi" if word == "ziformula" else "sigma"
        return f'Did you mean a formula after a semicolon, as in "y ~ x; {parameter} ~ z"?'
    if word == "offset" and "formula" in known:
        return 'Did you mean a term of the formula, as in "y ~ x + offset(log(t))"?'
    meant = [name for name, others in _KEYWORDS.items() if word in others.split() and name in known]
    meant += difflib.get_close_matches(word.lower(), known, cutoff=0.75)
    return f"Did you mean {meant[0]}?" if meant else ""


def cause_of(error: Exception) -> str:
    """Its class, and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}."
