# Writes unmarked_averages.json: coefficients averaged over unmarked's fits, and summed weights.
# Rscript tests/reference/unmarked_averages.R, from the project's root.
suppressMessages({library(unmarked); library(jsonlite)})
survey <- read.csv("examples/simulated_survey.csv", stringsAsFactors = TRUE)
frame <- unmarkedFrameOccu(
  survey[paste0("y", 1:3)], data.frame(km = survey$elev / 1000, habitat = survey$habitat),
  list(day = survey[paste0("date", 1:3)] / 100)
)
occupancy <- c("1", "km", "habitat", "km + habitat", "km * habitat")
detection <- c("1", "day", "day + I(day^2)")
pairs <- expand.grid(occupancy = occupancy, detection = detection, stringsAsFactors = FALSE)
fits <- Map(function(occupancy, detection) {
  formula <- as.formula(paste("~", detection, "~", occupancy))
  occu(formula, frame, control = list(reltol = 1e-15, maxit = 1e4))
}, pairs$occupancy, pairs$detection)

average_fits <- function(c_hat) {
  k <- sapply(fits, function(fit) length(coef(fit))) + (c_hat > 1)
  deviance <- 2 * sapply(fits, function(fit) fit@negLogLike) / c_hat
  aicc <- deviance + 2 * k + 2 * k * (k + 1) / (nrow(survey) - k - 1)
  weights <- proportions(exp((min(aicc) - aicc) / 2))
  coefficients <- lapply(names(coef(fits[[length(fits)]])), function(name) {
    estimates <- sapply(fits, function(fit) unname(coef(fit)[name]))
    variances <- c_hat * sapply(fits, function(fit) unname(diag(vcov(fit))[name]))
    is_present <- !is.na(estimates)
    estimates[!is_present] <- variances[!is_present] <- 0
    average <- sum(weights * estimates)
    data.frame(
      name, estimate = average,
      standard_error = sum(weights * sqrt(variances + (estimates - average)^2)),
      conditional_estimate = weighted.mean(estimates[is_present], weights[is_present])
    )
  })
  term_weights <- lapply(names(pairs), function(part) {
    labels <- lapply(pairs[[part]], function(text) labels(terms(as.formula(paste("~", text)))))
    do.call(rbind, lapply(unique(unlist(labels)), function(term) {
      has_term <- sapply(labels, function(model_labels) term %in% model_labels)
      data.frame(part, term, models = sum(has_term), weight = sum(weights[has_term]))
    }))
  })
  list(
    c_hat = c_hat, coefficients = do.call(rbind, coefficients),
    term_weights = do.call(rbind, term_weights)
  )
}
write_json(lapply(c(1, 1.8), average_fits), "tests/reference/unmarked_averages.json", digits = I(8), auto_unbox = TRUE)
