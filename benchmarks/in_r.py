"""Rivals in R. Each runs in a new process on one core."""

import tempfile
from pathlib import Path

from processes import cold, output, start

LME4 = """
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


def run(rscript, script, table, *arguments):
    """The JSON that a script prints, given the path of `table` as CSV and then `arguments`."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        (source := Path(folder, "fit.R")).write_text(script)
        return cold([rscript, source, file, *arguments])


def lme4(rscript, table, formula, family):
    """Its `fixed` coefficients, and its `seconds` from before it is loaded to its summary."""
    return run(rscript, LME4, table, formula, family)


def version(rscript, package):
    """For a caption, as in "lme4 2.0.6"."""
    return output(start([rscript, "-e", f"cat('{package}', format(packageVersion('{package}')))"]))
