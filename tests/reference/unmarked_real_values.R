# Prints unmarked's fits to the public surveys, which test_fit_occupancy.py checks against.
# Rscript tests/reference/unmarked_real_values.R DIRECTORY, where DIRECTORY holds the surveys.
suppressMessages(library(unmarked))
read_survey <- function(name, ...) {
  read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv")), stringsAsFactors = TRUE, ...)
}
get_visits <- function(survey, stem) survey[grep(paste0("^", stem, "[._]?[0-9]+$"), names(survey))]
control <- list(reltol = 1e-15, maxit = 10000)
print_fit <- function(name, fit) {
  cat(name, sprintf("%.6f", fit@negLogLike), "\n ", sprintf("%.5f", coef(fit)), "\n")
  if (is(fit, "unmarkedFitOccu")) cat(" ", sprintf("%.5f", SE(fit)), "\n")
}

survey <- read_survey("willow_tit")
frame <- unmarkedFrameOccu(
  get_visits(survey, "y"), survey[c("elev", "forest")],
  list(date = get_visits(survey, "date"), ivel = get_visits(survey, "ivel"))
)
model <- ~ date + ivel ~ elev + I(elev^2) + forest
suppressWarnings({
  print_fit("willow tit", occu(model, frame, control = control))
  print_fit("with a ridge", occuPEN(model, frame, lambda = 2, pen.type = "Ridge", control = control))

  # Slopes are per 1,000 m, 100% and 100 days: optim terminates prematurely on unscaled columns.
  survey <- read_survey("crossbill")
  frame <- unmarkedFrameOccu(
    get_visits(survey, "det"), data.frame(ele = survey$ele / 1000, forest = survey$forest / 100),
    list(date = get_visits(survey, "date") / 100)
  )
  print_fit("crossbill", occu(~date ~ ele + forest, frame, control = control))

  survey <- read_survey("weta")
  frame <- unmarkedFrameOccu(get_visits(survey, "D"), survey["Browsed"], list(ObsD = get_visits(survey, "ObsD")))
  print_fit("weta", occu(~ObsD ~ Browsed, frame, control = control))
  print_fit("salamander", occu(~1 ~ 1, unmarkedFrameOccu(read_survey("salamander", header = FALSE)), control = control))
})
