# lm() reference values for the north herd. From the project's root:
#   Rscript tests/reference/census_lm_values.R > tests/reference/census_lm_values.json
herd <- subset(read.csv("examples/simulated_herds.csv"), herd == "north")
lead_series <- function(x) c(x[-1], NA)
lag_series <- function(x) c(NA, head(x, -1))

build_transitions <- function(timing) {
  start <- if (timing == "after-count") herd$N - herd$cull else herd$N
  added <- switch(timing, "before-count" = lead_series(herd$cull), "before-next-count" = herd$cull, 0)
  na.omit(data.frame(
    year = herd$year, growth = log((lead_series(herd$N) + added) / start),
    N = start, N1 = lag_series(start), snow = herd$snow
  ))
}

formulas <- c(
  "constant" = "1", "snow" = "snow", "N + snow" = "N + snow",
  "N + N[t-1] + snow" = "N + N1 + snow", "lnN + snow + lnN:snow" = "log(N) * snow",
  "lnN + lnN[t-1] + snow + lnN:snow" = "log(N) + log(N1) + snow + log(N):snow"
)

summarise_model <- function(name, data) {
  fit <- lm(paste("growth ~", formulas[name]), data)
  k <- length(coef(fit)) + 1
  predict_interval <- function(size) {
    predict(fit, data.frame(N = size, N1 = size, snow = mean(data$snow)), interval = "confidence")
  }
  find_root <- function(column) {
    uniroot(function(size) predict_interval(size)[column], c(100, 5000), tol = 1e-10)$root
  }
  e <- resid(fit)
  lagged_residuals <- sapply(1:2, function(lag) {
    c(e, 0)[match(data$year - lag, data$year, length(e) + 1)]
  })
  design <- model.matrix(fit)
  test <- anova(lm(e ~ design - 1), lm(e ~ design + lagged_residuals - 1))
  list(
    AICc = AIC(fit) + 2 * k * (k + 1) / (nrow(data) - k - 1),
    coefficients = unname(cbind(coef(summary(fit))[, 1:2, drop = FALSE], confint(fit))),
    growth_rate = c(predict_interval(if (grepl("lnN", name)) min(data$N) else 0)),
    carrying_capacity = if (grepl("N", name)) sapply(1:3, find_root),
    residual_test = c(colSums(e * lagged_residuals) / sum(e^2), test$F[2], test$`Pr(>F)`[2])
  )
}

timings <- c("none", "after-count", "before-count", "before-next-count")
values <- sapply(timings, simplify = FALSE, function(timing) {
  models <- sapply(names(formulas), summarise_model, build_transitions(timing), simplify = FALSE)
  delta <- sapply(models, `[[`, "AICc") - min(sapply(models, `[[`, "AICc"))
  weights <- exp(-delta / 2) / sum(exp(-delta / 2))
  Map(function(model, d, w) c(model, delta_AICc = d, weight = w), models, delta, weights)
})
cat(jsonlite::toJSON(values, digits = I(10), auto_unbox = TRUE, null = "null"), "\n", sep = "")
