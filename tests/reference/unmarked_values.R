# Writes unmarked_values.json: unmarked's fits to the simulated example survey.
# Rscript tests/reference/unmarked_values.R, from the project's root.
suppressMessages({library(unmarked); library(jsonlite)})
survey <- read.csv("examples/simulated_survey.csv", stringsAsFactors = TRUE)
# Rescaled, since optim terminates prematurely on unscaled columns.
frame <- unmarkedFrameOccu(
  survey[paste0("y", 1:3)], data.frame(km = survey$elev / 1000, habitat = survey$habitat),
  list(season = (survey[paste0("date", 1:3)] - 145) / 25)
)
control <- list(reltol = 1e-15, maxit = 10000)
fit <- occu(~season ~ km + habitat, frame, control = control)
ridge <- suppressWarnings(occuPEN(~season ~ km + habitat, frame, lambda = 2, pen.type = "Ridge", control = control))
new <- data.frame(km = c(0.5, 2), habitat = factor(c("scrub", "forest"), levels(survey$habitat)))
write_json(list(
  version = as.character(packageVersion("unmarked")),
  estimates = unname(coef(fit)), standard_errors = unname(SE(fit)),
  log_likelihood = -fit@negLogLike, aic = fit@AIC,
  posterior = head(bup(ranef(fit)), 8),
  predictions = unname(as.matrix(predict(fit, "state", new)[c("Predicted", "lower", "upper")])),
  ridge_estimates = unname(coef(ridge)), ridge_objective = -ridge@negLogLike
), "tests/reference/unmarked_values.json", digits = 8, auto_unbox = TRUE, pretty = TRUE)
