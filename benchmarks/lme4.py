"""R's lme4 in a new process on one core, timed from before it is loaded to its summary."""

import tempfile
from pathlib import Path

from processes import cold

SCRIPT = """
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
began <- Sys.time()
suppressMessages(library(lme4))
formula <- as.formula(arguments[2])
family <- sub("bernoulli", "binomial", arguments[3])
fit <- if (family == "gaussian") lmer(formula, table) else glmer(formula, table, family)
invisible(summary(fit))
seconds <- as.numeric(Sys.time() - began, units = "secs")
cat(sprintf('{"seconds": %f, "fixed": [%s]}\\n', seconds, toString(fixef(fit))))
"""


def fit(rscript, table, formula, family):
    """Its `seconds`, and its `fixed` coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        (script := Path(folder, "fit.R")).write_text(SCRIPT)
        return cold([rscript, script, file, formula, family])
