# lm() refits of the north herd without each year's count. From the project's root:
#   Rscript tests/reference/census_influence_values.R > tests/reference/census_influence_values.json
herd <- subset(read.csv("examples/simulated_herds.csv"), herd == "north")

refit_without_year <- function(year, formula, delay) {
  counts <- replace(herd$N, herd$year == year, NA)
  start <- counts - herd$cull
  data <- data.frame(growth = log(c(counts[-1], NA) / start), N = start, snow = herd$snow)
  if (delay) data$N1 <- c(NA, head(start, -1))
  unname(coef(summary(lm(formula, na.omit(data))))[, 1:2])
}

years <- herd$year[!is.na(herd$N)]
refit_all_years <- function(formula, delay) {
  setNames(lapply(years, refit_without_year, formula, delay), years)
}
values <- list(
  "lnN + snow + lnN:snow" = refit_all_years(growth ~ log(N) * snow, FALSE),
  "N + N[t-1] + snow" = refit_all_years(growth ~ N + N1 + snow, TRUE)
)
cat(jsonlite::toJSON(values, digits = I(10)), "\n", sep = "")
