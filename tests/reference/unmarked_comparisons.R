# Writes unmarked_comparisons.json: model tables, averaged predictions, offsets and occupied sites.
# Rscript tests/reference/unmarked_comparisons.R DIRECTORY, from the project's root.
# DIRECTORY holds the public surveys.
suppressMessages({library(unmarked); library(jsonlite)})
read_survey <- function(name, ...) {
  read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv")), stringsAsFactors = TRUE, ...)
}
get_visits <- function(survey, stem) survey[grep(paste0("^", stem, "[._]?[0-9]+$"), names(survey))]
build_frame <- function(y, sites = NULL, visits = list()) {
  frame <- unmarkedFrameOccu(y, sites, c(visits, list(visit = col(as.matrix(y)))))
  obsCovs(frame)$visit <- factor(obsCovs(frame)$visit)
  frame
}
# The best of several starts: from zeros alone, one crossbill model ends at a lower optimum.
fit_model <- function(frame, occupancy, detection) {
  formula <- as.formula(paste("~", detection, "~", occupancy))
  run_occu <- function(...) {
    suppressWarnings(do.call(occu, list(formula, frame, control = list(reltol = 1e-15, maxit = 1e4), ...)))
  }
  best <- run_occu()
  for (start in 1:5) {
    fit <- run_occu(starts = rnorm(length(coef(best)), sd = 2))
    if (fit@negLogLike < best@negLogLike - 1e-4) best <- fit
  }
  best
}
predict_matrix <- function(fit, type, new) {
  unname(as.matrix(predict(fit, type, newdata = new)[c("Predicted", "SE", "lower", "upper")]))
}

# The formulas are crossed. `single` holds more pairs, which are reported in full.
summarise_models <- function(frame, occupancy, detection, new, single) {
  pairs <- expand.grid(detection = detection, occupancy = occupancy, stringsAsFactors = FALSE)
  fits <- Map(function(o, d) fit_model(frame, o, d), pairs$occupancy, pairs$detection)
  names(fits) <- seq_along(fits)
  fit_list <- fitList(fits = fits)
  table <- suppressWarnings(modSel(fit_list))@Full
  table <- table[order(as.integer(table$model)), ]
  list(
    occupancy = I(occupancy), detection = I(detection), new = new,
    models = data.frame(
      pairs, K = table$nPars, log_likelihood = -table$negLogLike, AIC = table$AIC,
      weight = table$AICwt, row.names = NULL
    ),
    averaged = list(
      occupancy = predict_matrix(fit_list, "state", new), detection = predict_matrix(fit_list, "det", new)
    ),
    single = lapply(single, function(pair) {
      fit <- fit_model(frame, pair[1], pair[2])
      list(
        occupancy = pair[1], detection = pair[2], log_likelihood = -fit@negLogLike,
        estimates = unname(coef(fit)), covariance = unname(vcov(fit)),
        occupied_sites = sum(bup(ranef(fit))[rowSums(!is.na(getY(frame))) > 0]),
        predicted = list(
          occupancy = predict_matrix(fit, "state", new), detection = predict_matrix(fit, "det", new)
        )
      )
    })
  )
}
build_new_data <- function(visit_count, ...) data.frame(..., visit = factor(c(1, visit_count), 1:visit_count))
set.seed(1)
results <- list(version = as.character(packageVersion("unmarked")))

# The formulas rescale the covariates, since optim terminates prematurely on unscaled columns.
survey <- read.csv("examples/simulated_survey.csv", stringsAsFactors = TRUE)
results$example <- summarise_models(
  build_frame(get_visits(survey, "y"), survey[c("elev", "habitat")], list(date = get_visits(survey, "date"))),
  c("1", "I(elev/1000)", "habitat", "I(elev/1000) + habitat"), c("1", "I(date/100)", "visit"),
  build_new_data(3, elev = c(500, 2000), habitat = factor(c("scrub", "forest"), levels(survey$habitat)), date = c(110, 170)),
  list(
    c("habitat + offset(log(elev))", "visit + offset(date/50)"),
    c("habitat - 1 + offset(elev/1000)", "visit - 1"),
    c("0 + I(elev/1000)", "I(date/100) + offset(log(date)) - 1")
  )
)

survey <- read_survey("willow_tit")
results$willow_tit <- summarise_models(
  build_frame(
    get_visits(survey, "y"), survey[c("elev", "forest", "length")],
    list(date = get_visits(survey, "date"), ivel = get_visits(survey, "ivel"))
  ),
  c("elev + I(elev^2)", "elev + I(elev^2) + forest", "elev * forest + I(elev^2)"), c("1", "date", "date + ivel"),
  build_new_data(3, elev = c(-1, 0.5), forest = c(0, 1), length = c(1.5, 2), date = c(-1, 1), ivel = c(0, 1)),
  list(c("elev + forest + offset(length)", "visit + offset(ivel)"))
)

survey <- read_survey("crossbill")
results$crossbill <- summarise_models(
  build_frame(get_visits(survey, "det"), survey[c("ele", "forest")], list(date = get_visits(survey, "date"))),
  c("I(ele/1000)", "I(forest/100)", "I(ele/1000) + I(forest/100)"), c("I(date/100)", "I(date/100) + visit"),
  build_new_data(3, ele = c(600, 1800), forest = c(10, 60), date = c(30, 80)),
  list(c("I(forest/100) + offset(log(ele))", "offset(log(date))"))
)

survey <- read_survey("weta")
results$weta <- summarise_models(
  build_frame(get_visits(survey, "D"), survey["Browsed"], list(ObsD = get_visits(survey, "ObsD"))),
  c("1", "Browsed"), c("1", "ObsD", "visit", "ObsD + visit"),
  build_new_data(5, Browsed = factor(c("False", "True")), ObsD = factor(c("A", "C"), c("A", "B", "C"))),
  list(c("Browsed - 1", "ObsD + visit - 1"))
)

results$salamander <- summarise_models(
  build_frame(read_survey("salamander", header = FALSE)), "1", c("1", "visit"), build_new_data(5), list(c("1", "visit - 1"))
)
write_json(results, "tests/reference/unmarked_comparisons.json", digits = I(8), auto_unbox = TRUE)
