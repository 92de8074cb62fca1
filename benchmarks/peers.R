# The R peers. Usage: Rscript peers.R TASK DIRECTORY, where DIRECTORY contains arrays from timing.py.
suppressMessages({library(unmarked); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)

read_array <- function(name) {
  path <- file.path(arguments[2], name)
  values <- readBin(path, "double", file.size(path) / 8)
  values[is.nan(values)] <- NA
  array(values[-seq_len(1 + values[1])], values[1 + seq_len(values[1])])
}

# Returns the minimum time of up to `max_repeats` calls within `budget_seconds`, and the last value.
measure_min_time <- function(fun, max_repeats = 5, budget_seconds = 3) {
  times <- c()
  while (length(times) < max_repeats && sum(times) < budget_seconds) {
    start <- Sys.time()
    value <- suppressWarnings(fun())
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(times), value = value)
}

select_fastest <- function(runs) {
  name <- names(which.min(sapply(runs, `[[`, "seconds")))
  c(runs[[name]], engine = name)
}

build_survey <- function(x, w, y) {
  sites <- as.data.frame(x[, -1, drop = FALSE])
  visits <- lapply(2:dim(w)[3], function(k) w[, , k])
  names(visits) <- paste0("W", seq_along(visits))
  terms <- sapply(list(visits, sites), function(covariates) paste(names(covariates), collapse = "+"))
  list(frame = unmarkedFrameOccu(y, sites, visits), formula = as.formula(paste("~", terms[1], "~", terms[2])))
}
read_survey <- function() build_survey(read_array("x"), read_array("w"), read_array("y"))
engines <- c(C = "C", TMB = "TMB")
# The default reltol of 1e-8 leaves errors near 1e-3.
tight_control <- list(reltol = 1e-12, maxit = 1000)

# Builds a function that fits the six nested candidates and returns the selections of FPE, SIC and SRM.
build_selector <- function(row_count) {
  p <- 1:6 / row_count
  bracket <- pmax(1 - sqrt(p - p * log(p) + log(row_count) / (2 * row_count)), 0)
  fpe <- (1 + p) / (1 - p); sic <- 1 + log(row_count) / 2 * p / (1 - p); srm <- 1 / bracket
  function(design, y) {
    risk <- rep(Inf, 6)
    fits <- vector("list", 6)
    for (size in 1:6) {
      fit <- .lm.fit(design[, 1:size, drop = FALSE], y)
      fits[[size]] <- fit$coefficients
      if (size == 1 || fit$coefficients[2] <= 0) risk[size] <- sum(fit$residuals^2)
    }
    list(selected = c(which.min(fpe * risk), which.min(sic * risk), which.min(srm * risk)), fits = fits)
  }
}

tasks <- list(
  fit = function() {
    x <- read_array("x"); w <- read_array("w"); y <- read_array("y"); starts <- read_array("starts")[1]
    select_fastest(lapply(engines, function(engine) measure_min_time(function() {
      data <- build_survey(x, w, y)  # timed, since fit_occupancy also starts from a plain table
      fit_from <- function(start) do.call(occu, list(data$formula, data$frame, starts = start, engine = engine, control = tight_control))
      size <- ncol(x) + dim(w)[3]
      set.seed(1)
      fits <- lapply(seq_len(starts), function(i) fit_from(if (i == 1) rep(0, size) else rnorm(size, sd = 0.5)))
      fit <- fits[[which.min(sapply(fits, function(fit) fit@negLogLike))]]
      unname(rbind(coef(fit), SE(fit)))
    }, 10)))
  },
  cross_validate = function() {
    data <- read_survey()
    lambdas <- as.vector(read_array("lambdas"))
    run <- measure_min_time(function() {
      capture.output(occuPEN_CV(data$formula, data$frame, lambdaVec = lambdas, pen.type = "Ridge", k = 5))
    }, 1)
    list(seconds = run$seconds)
  },
  bootstrap = function() {
    data <- read_survey()
    count <- read_array("count")[1]
    select_fastest(lapply(engines, function(engine) {
      fit <- do.call(occu, list(data$formula, data$frame, engine = engine))
      measure_min_time(function() nrow(parboot(fit, nsim = count)@t.star), 1)
    }))
  },
  # Every subset of the covariates in each submodel, with the standard errors that a status needs.
  subsets = function() {
    data <- read_survey()
    list_subsets <- function(names) {
      selected <- expand.grid(rep(list(c(FALSE, TRUE)), length(names)))
      apply(selected, 1, function(row) paste(c("1", names[row]), collapse = "+"))
    }
    models <- expand.grid(list_subsets(names(obsCovs(data$frame))), list_subsets(names(siteCovs(data$frame))))
    fit_model <- function(i, engine) {
      formula <- as.formula(paste("~", models[i, 1], "~", models[i, 2]))
      -do.call(occu, list(formula, data$frame, engine = engine))@negLogLike
    }
    sample_indices <- round(seq(1, nrow(models), length.out = 12))
    engine <- select_fastest(lapply(engines, function(engine) measure_min_time(function() sapply(sample_indices, fit_model, engine), 2)))$engine
    c(measure_min_time(function() sapply(seq_len(nrow(models)), fit_model, engine), 1), engine = engine)
  },
  ricker = function() {
    table <- read_array("table")
    select_model <- build_selector(dim(table)[3])
    series <- lapply(seq_len(dim(table)[1]), function(i) t(table[i, , ]))
    measure_min_time(function() vapply(series, function(columns) select_model(columns[, 1:6], columns[, 7])$selected - 1, numeric(3)))
  },
  # The RI setting of benchmarks/ricker.py: simulate, select, and score 20 draws of the next step.
  ricker_study = function() {
    count <- read_array("count")[1]; q <- read_array("length")[1]
    select_model <- build_selector(q)
    run_replicate <- function(i) {
      x <- matrix(rnorm(4 * (q + 1)), q + 1)
      shock <- 1 + 0.1 * x[, 1] + c(rnorm(q, sd = 0.1), 0)
      size <- c(100, numeric(q + 1))
      for (t in 1:(q + 1)) size[t + 1] <- size[t] * exp(shock[t] - 0.01 * size[t])
      design <- cbind(1, size[1:(q + 1)], x)
      growth <- diff(log(size))
      selection <- select_model(design[1:q, ], growth[1:q])
      test <- growth[q + 1] + rnorm(20, sd = 0.1)
      risk <- vapply(selection$selected, function(k) mean((test - sum(design[q + 1, 1:k] * selection$fits[[k]]))^2), 0)
      c(selection$selected == 3, risk)
    }
    set.seed(1)
    measure_min_time(function() rowMeans(vapply(seq_len(count), run_replicate, numeric(6))))
  }
)
cat("\n", toJSON(tasks[[arguments[1]]](), digits = NA, auto_unbox = TRUE, na = "string"), "\n", sep = "")
