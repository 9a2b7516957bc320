# R's design for each formula, for formulas.py: Rscript formulas.R FOLDER
#
# Reads table.csv and formulas.txt there. For line i it writes i.csv, whose columns are the
# response, the offset, the fixed columns, and each group term's columns as `effect|group`.
suppressMessages({library(splines); library(lme4)})
setwd(commandArgs(trailingOnly = TRUE))
table <- read.csv("table.csv")
table$flag <- as.logical(table$flag)
table$day <- as.Date(table$day)
table$size <- ordered(table$size, c("large", "medium", "small"))
table$grade <- ordered(table$grade, c("low", "mid", "high"))

design <- function(formula) {
  # lme4 would take the `|` in I(a | b) for a group term's.
  has_groups <- any(c("|", "||") %in% all.names(formula)) && !"I" %in% all.names(formula)
  fixed <- if (has_groups) nobars(formula) else formula
  frame <- model.frame(fixed, table, drop.unused.levels = TRUE)
  offset <- model.offset(frame)
  columns <- cbind(
    `(response)` = as.numeric(model.response(frame)),
    `(offset)` = if (is.null(offset)) 0 else offset,
    model.matrix(attr(frame, "terms"), frame)
  )
  if (!has_groups) return(columns)
  lenient <- lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore")
  groups <- lFormula(formula, table, control = lenient)$reTrms
  for (i in seq_along(groups$cnms)) {
    effects <- groups$cnms[[i]]
    z <- t(as.matrix(groups$Ztlist[[i]]))
    colnames(z) <- paste0(rep_len(effects, ncol(z)), "|", names(groups$cnms)[i], "|", i)
    columns <- cbind(columns, z)
  }
  columns
}

formulas <- readLines("formulas.txt")
for (i in seq_along(formulas)) {
  blame <- function(error) stop(formulas[i], ": ", conditionMessage(error))
  columns <- tryCatch(suppressWarnings(design(as.formula(formulas[i]))), error = blame)
  write.csv(columns, paste0(i, ".csv"), row.names = FALSE)
}
