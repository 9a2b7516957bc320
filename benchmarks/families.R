# R's estimates for families.py: Rscript families.R FOLDER
#
# For each NAME.R there, it evaluates that on NAME.csv as `d`. The value is a table of names as
# Ergodica writes them (less any "="), estimates and standard errors, which goes to NAME.out.
suppressMessages({library(glmmTMB); library(survival); library(metafor); library(MASS); library(mgcv)})
setwd(commandArgs(trailingOnly = TRUE))

rows <- function(estimate, se, prefix = "", name = names(estimate)) {
  if (!length(estimate)) return(NULL)
  data.frame(name = paste0(prefix, sub("(Intercept)", "Intercept", name, fixed = TRUE)), estimate, se, row.names = NULL)
}
errors <- function(covariance) sqrt(diag(as.matrix(covariance)))

of_glm <- function(fit, prefix = "") rows(coef(fit), errors(vcov(fit)), prefix)

# `dispersion` and `chance` are Ergodica's names for the family's other parameters.
of_tmb <- function(fit, dispersion = "phi", chance = "zi") {
  estimates <- fixef(fit)
  se <- split(errors(fit$sdr$cov.fixed), names(fit$sdr$par.fixed))
  groups <- names(fit$modelInfo$reTrms$cond$flist)
  rbind(
    rows(estimates$cond, se$beta),
    rows(estimates$zi, se$betazi, paste0(chance, "_")),
    rows(estimates$disp, se$betadisp, paste0(dispersion, "_")),
    if (length(se$theta) == length(groups)) rows(getME(fit, "theta"), se$theta, name = sprintf("sd(%s)", groups))
  )
}

# Ergodica's Weibull intercept is that of the mean, and its shape is one over survreg's scale.
of_survreg <- function(fit) {
  b <- coef(fit)
  se <- errors(vcov(fit))
  scale <- rows(log(fit$scale), se["Log(scale)"], name = "sigma_Intercept")
  if (fit$dist == "weibull") {
    b[1] <- b[1] + lgamma(1 + fit$scale)
    scale <- rows(-scale$estimate, scale$se, name = "shape_Intercept")
  }
  rbind(rows(b, se[seq_along(b)]), if (fit$dist != "exponential") scale)
}

of_polr <- function(fit) {
  rows(c(coef(fit), fit$zeta), errors(vcov(fit)), name = c(names(coef(fit)), sprintf("cutpoint[%s]", names(fit$zeta))))
}

of_rma <- function(fit, tau) {
  b <- rows(coef(fit), fit$se, name = sub("intrcpt", "Intercept", names(coef(fit))))
  rbind(b, if (fit$tau2 > 0) rows(log(fit$tau2) / 2, fit$se.tau2 / fit$tau2 / 2, name = tau))
}

# Where no package here has the model: maximum likelihood on R's own distribution functions.
by_optim <- function(formula, d, start, dispersion, log_likelihood) {
  x <- model.matrix(formula, d)
  loss <- function(p) -sum(log_likelihood(drop(x %*% head(p, -1)), exp(tail(p, 1))))
  start <- c(start[1], rep(0, ncol(x) - 1), log(start[2]))
  control <- list(reltol = 1e-13, maxit = 1000, parscale = 0.1 / c(sqrt(colMeans(x^2)), 1))
  fit <- suppressWarnings(optim(start, loss, method = "BFGS", hessian = TRUE, control = control))
  rows(fit$par, errors(solve(fit$hessian)), name = c(colnames(x), paste0(dispersion, "_Intercept")))
}

for (name in sub("[.]R$", "", list.files(pattern = "[.]R$"))) {
  d <- read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE)
  time <- system.time(found <- eval(parse(paste0(name, ".R"))))
  write.csv(cbind(found, seconds = time[[1]] + time[[2]]), paste0(name, ".out"), row.names = FALSE)
}
