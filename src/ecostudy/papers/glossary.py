"""Definitions of the terms that the papers and the scorecard use."""

from ecostudy.report.html.page import GlossaryEntry

GLOSSARY = [
    GlossaryEntry(
        "Monte Carlo standard error",
        "Monte Carlo",
        "",
        "How far a simulated mean or rate would typically move if the study were run with other"
        " random numbers. It is shown in brackets.",
    ),
    GlossaryEntry(
        "Reading",
        r"\breading\b",
        "",
        "One way to settle what a paper leaves open. “As written” follows its text most closely.",
    ),
    GlossaryEntry(
        "Allowance",
        "allowance",
        "",
        "The largest gap between a printed number and ours that rounding and chance could explain.",
    ),
    GlossaryEntry(
        "Occupancy and detection",
        "[Oo]ccupancy",
        "",
        "The probability that a species is at a site, and that one visit finds it if it is there.",
    ),
    GlossaryEntry(
        "direct",
        r"\bdirect(\b|_)",
        "direct maximisation of the likelihood",
        "An optimiser maximises the penalised likelihood of the detections.",
    ),
    GlossaryEntry(
        "EM",
        r"\b(EM|em)(\b|_)",
        "expectation–maximisation",
        "It alternates between estimating which sites are occupied, and refitting the model as if"
        " those estimates were data.",
    ),
    GlossaryEntry(
        "λ",
        "λ",
        "the strength of the penalty that shrinks coefficients toward zero",
        "λo applies to the occupancy coefficients and λd to the detection ones; “λ 0.1 / 0” gives"
        " them in that order. Zero is no penalty.",
    ),
    GlossaryEntry(
        "MSE",
        r"\bMSE\b",
        "mean squared error",
        "Parameter MSE is that of the estimated coefficients against the true ones.",
    ),
    GlossaryEntry(
        "RMSE", r"\bRMSE\b", "root mean squared error", "It has the units of the quantity."
    ),
    GlossaryEntry(
        "Truth",
        r"\btruths?\b",
        "the model that generates the simulated data",
        "Numbered truths are successive random draws of its coefficients.",
    ),
    GlossaryEntry(
        "Bayes rate",
        "Bayes rate",
        "the accuracy of the true model, which no fit beats on average",
        "A fit's shortfall is the Bayes rate less its own accuracy on the same test set.",
    ),
    GlossaryEntry(
        "Boundary fit",
        "boundary",
        "",
        "A fit whose coefficients diverge, because the likelihood has no finite maximum. It is"
        " stopped, kept and counted.",
    ),
    GlossaryEntry(
        "Coverage",
        "coverage",
        "",
        "The proportion of 95% confidence intervals that cover the true value.",
    ),
    GlossaryEntry(
        "FPE",
        r"\bFPE\b",
        "Akaike's final prediction error",
        "A criterion for choosing a model: the error of its fit, inflated for each parameter.",
    ),
    GlossaryEntry(
        "SIC",
        r"\bSIC\b",
        "Schwarz's information criterion",
        "Like FPE, but its penalty grows with the series' length. As the slides print it, the"
        " penalty is about half that of the textbook form, BIC.",
    ),
    GlossaryEntry(
        "SRM",
        r"\bSRM",
        "structural risk minimisation",
        "It chooses the model with the lowest upper bound on its error of prediction. The bound"
        " (Vapnik's) grows with the model's flexibility, steeply so on a short series.",
    ),
    GlossaryEntry(
        "AIC, AICc, BIC",
        r"\b(AICc?|BIC)\b",
        "Akaike's information criterion, its small-sample form, and the Bayesian one",
        "Each adds a penalty for parameters to −2 × the log-likelihood.",
    ),
    GlossaryEntry(
        "LOO",
        r"\bLOO\b",
        "leave-one-out cross-validation",
        "Each year is predicted from a fit to all the others.",
    ),
    GlossaryEntry(
        "VC dimension",
        "VC dimension",
        "Vapnik and Chervonenkis's measure of a model's flexibility",
        "For a linear model it is the number of coefficients.",
    ),
    GlossaryEntry(
        "M, R, RI, RII",
        r"\bRI[IV]*\b|[Mm]odel [MR]\b",
        "Malthusian (constant) growth, Ricker (density-dependent) growth, and Ricker with one or"
        " two covariates",
        "RIII and RIV have three and four.",
    ),
    GlossaryEntry(
        "q", r"\bq\b", "the length of a series, in yearly steps", "A step joins two counts."
    ),
    GlossaryEntry(
        "Recognition",
        "[Rr]ecogni[st]",
        "",
        "The proportion of simulated series on which a criterion chooses the true model.",
    ),
    GlossaryEntry(
        "Risk",
        r"(mean|ln|[Pp]rediction) risk",
        "the mean squared error of forecast ln N",
        "N is the size of the population.",
    ),
]
