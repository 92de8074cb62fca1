# Generates formulas and expressions, and stores R's values of them for test_formulas_against_r.py.
#
#     Rscript tests/reference/formula_values.R > tests/reference/formula_values.json
#
# Optional arguments, for a wider search than the stored one: a seed, and the case count.
library(splines)
library(jsonlite)
options(warn = -1)
arguments <- as.integer(commandArgs(trailingOnly = TRUE))
set.seed(if (length(arguments)) arguments[1] else 1)
case_count <- if (length(arguments) > 1) arguments[2] else 300

draw_one <- function(choices, ...) choices[[sample(length(choices), 1, ...)]]

draw_rows <- function(row_count, limit) {
  draw_numbers <- function() round(runif(row_count, -limit, limit), 2)
  draw_levels <- function(levels) sample(rep_len(levels, row_count))
  data.frame(
    a = draw_numbers(), b = draw_numbers(), x = draw_numbers(), k = draw_levels(c(0, 2, 10)),
    g = draw_levels(c("bog", "fen", "wood")), h = draw_levels(c("n", "s")),
    burnt = draw_levels(c(TRUE, FALSE)), wet = draw_levels(c(TRUE, FALSE))
  )
}
fitted_rows <- draw_rows(120, 2)
new_rows <- draw_rows(12, 1.5)
incomplete_rows <- draw_rows(10, 2)
for (name in names(incomplete_rows)) incomplete_rows[sample(10, 1), name] <- NA

# Expressions. Operands are mostly joined without parentheses, so that precedence decides.
generate_expression <- function(depth) {
  if (depth == 0) {
    return(draw_one(c(
      "a", "b", "x", "k", "a", "b", "burnt", "wet", "2", "0.5", "3", "TRUE", '(g == "fen")',
      '(g %in% c("bog", "wood"))', '(h != "n")', "(a > 0)"
    )))
  }
  generate_operand <- function() generate_expression(sample(depth, 1, prob = seq_len(depth)) - 1)
  operators <- c("+", "-", "*", "/", "^", "%%", "%/%", "&", "|", "&", "|", ">", "<=", "==", "!=")
  functions <- c("abs", "sqrt", "log", "exp", "floor", "ceiling", "sign", "round", "as.numeric")
  switch(draw_one(1:8, prob = c(10, 3, 2, 2, 1.5, 1.5, 0.5, 0.7)),
    paste(generate_operand(), draw_one(operators), generate_operand()),
    paste0(draw_one(c("-", "!", "!")), generate_operand()),
    sprintf(draw_one(c("(%s)", "(%s %%in%% 0:2)")), generate_operand()),
    sprintf("%s(%s)", draw_one(functions), generate_operand()),
    sprintf("ifelse(%s, %s, %s)", generate_operand(), generate_operand(), generate_operand()),
    sprintf(
      "%s(%s%s)", draw_one(c("pmax", "pmin")),
      paste(replicate(draw_one(2:4), generate_operand()), collapse = ", "), draw_one(c("", "", ", na.rm = TRUE"))
    ),
    sprintf(draw_one(c("round(%s, 1)", "log(%s, 10)", "log(base = 3, %s)")), generate_operand()),
    sprintf("%s(%s, na.rm = TRUE)", draw_one(c("mean", "median", "sd", "max")), draw_one(c("a", "wet")))
  )
}

# ecostudy has no integer type, so that TRUE %/% FALSE is Inf, as for doubles, and not NA.
`%/%` <- function(x, y) base::`%/%`(as.numeric(x), y)

# An ifelse() with a constant condition returns one value in R, and is rejected by ecostudy.
has_constant_condition <- function(call) {
  is.call(call) && (
    (identical(call[[1]], quote(ifelse)) && length(eval(call[[2]], incomplete_rows)) == 1) ||
      any(vapply(as.list(call)[-1], has_constant_condition, TRUE))
  )
}

describe_expression <- function(text) {
  call <- tryCatch(str2lang(text), error = function(error) NULL)
  if (is.null(call)) return(list(text = text, values = NULL))  # a syntax error, as in a < b < x
  values <- eval(call, incomplete_rows)
  if (length(values) == 1 || has_constant_condition(call)) return(NULL)
  list(text = text, values = paste(signif(as.numeric(values), 9), collapse = " "))
}

# Formulas.
common_variables <- c("a", "b", "g", "h", "burnt", "I(x > 0)")
other_variables <- c(
  "factor(k)", "wet", "I(!wet)", "I(wet & x > -1)", "ifelse(wet, x, 0)", "I((a > 0) + (b > 0))",
  "pmax(a, b, x)", "I(-x^2)", "log(x + 3)", "poly(x, 2)", "poly(x, 2, raw = TRUE)", "scale(x)",
  "bs(x, df = 4)", 'relevel(factor(k), ref = "10")', "factor(k, levels = c(2, 10, 0))",
  "C(factor(k), contr.sum)", "C(factor(k), contr.helmert)", "C(factor(k), contr.poly)",
  'ifelse(x > 1, "high", "low")', "I(k %in% c(0, 10))", "factor(x > 1)", "pmin(wet, x > 0)",
  "ifelse(wet, x > 0, x < 1)"
)

generate_terms <- function(variables, depth) {
  if (depth == 0) return(draw_one(variables))
  generate_operand <- function() {
    text <- generate_terms(variables, sample(depth, 1) - 1)
    if (!text %in% variables && runif(1) < 0.3) sprintf("(%s)", text) else text
  }
  if (runif(1) < 0.08) {
    return(sprintf("(%s)^%d", paste(sample(variables, 3), collapse = " + "), draw_one(2:3)))
  }
  operator <- draw_one(c(" + ", ":", " * ", "/", " %in% "), prob = c(5, 4, 2, 1, 0.5))
  paste0(generate_operand(), operator, generate_operand())
}

generate_formula <- function() {
  variables <- c(sample(common_variables, 3), draw_one(other_variables))
  text <- generate_terms(variables, draw_one(1:3, prob = c(1, 3, 3)))
  labels <- attr(terms(reformulate(text)), "term.labels")
  if (length(labels) > 2 && runif(1) < 0.25) text <- paste(text, "-", draw_one(labels))
  sprintf(draw_one(
    c("%s", "%s - 1", "0 + %s", "-1 + %s", "%s - 1 + 1", "%s + offset(b / 2)"),
    prob = c(12, 3, 2, 1, 0.5, 1)
  ), text)
}

# A column is stored as its sum under weights that differ in every row.
compute_checksums <- function(columns) {
  signif(unname(drop(crossprod(columns, sin(seq_len(NROW(columns)))))), 8)
}

describe_formula <- function(text) {
  frame <- model.frame(as.formula(paste("~", text)), fitted_rows)
  model_terms <- terms(frame)
  columns <- model.matrix(model_terms, frame)
  if (ncol(columns) > 14) return(NULL)
  new_frame <- model.frame(model_terms, new_rows, xlev = .getXlevels(model_terms, frame))
  new_columns <- model.matrix(model_terms, new_frame, attr(columns, "contrasts"))
  offset <- model.offset(frame)
  list(
    text = text, names = I(gsub(" ", "", colnames(columns))),
    fitted = I(compute_checksums(columns)), new = I(compute_checksums(new_columns)),
    aliased = I(unname(which(is.na(lm.fit(columns, fitted_rows$a)$coefficients))) - 1),
    offset = if (is.null(offset)) 0 else compute_checksums(offset)
  )
}

collect_cases <- function(generate, describe, texts = character()) {
  cases <- sapply(texts, describe, simplify = FALSE)
  while (length(cases) < case_count) {
    text <- generate()
    cases[[text]] <- describe(text)
  }
  lines <- vapply(cases, toJSON, "", auto_unbox = TRUE, digits = NA, null = "null")
  paste0("[\n", paste(lines, collapse = ",\n"), "\n]")
}

reported_formulas <- c(
  "I(burnt & a > 0)", "ifelse(burnt, a, 0)", "I(!burnt)", "I((a > 0) + (b > 0))", "pmax(a, b, x)",
  "I(a > 0):b", "I(a > 0) - 1", "a:h + a", "g:h", "a:g + a:h", "a:b + a:g", "0 + a:b + a:h + g:wet",
  "bs(x, df = 5, intercept = TRUE)", "bs(x, knots = c(-1, 0.5), degree = 2)",
  "scale(x, center = FALSE)", "C(factor(g), contr.SAS)"
)
format_rows <- function(rows) toJSON(rows, dataframe = "columns", na = "null")
cat(
  '{"version": "', R.version.string, '",\n',
  '"fitted_rows": ', format_rows(fitted_rows), ',\n"new_rows": ', format_rows(new_rows),
  ',\n"incomplete_rows": ', format_rows(incomplete_rows),
  ',\n"expressions": ', collect_cases(function() generate_expression(3), describe_expression),
  ',\n"formulas": ', collect_cases(generate_formula, describe_formula, reported_formulas), "}\n",
  sep = ""
)
