# One plug-in of each kind. Paths are resolved in the working directory, then in this file's.
studies:
  criterion:
    kind: ricker
    replicates: 200
    criteria: [SRM, criterion.py:hannan_quinn]
    grid: {model: R, initial_size: 100, growth_rate: 1, noise_sd: 0.1}
  estimator:
    kind: occupancy
    replicates: 20
    methods: [direct, estimator.py:naive]
    lambda_occupancy: 1
    lambda_detection: 1
  candidate:
    kind: ricker
    replicates: 100
    generators: {allee: candidate.py:allee_growth} # the candidate of the same name is the true model
    candidates: [M, R, gompertz, candidate.py:allee]
    grid: {model: [R, gompertz, allee], initial_size: 20, growth_rate: 1, density_effect: -0.01, noise_sd: 0.05, series_length: 20}
  classifier:
    kind: occupancy
    replicates: 10
    truths:
      optimum: truth.py:optimum
      line: {occupancy: [0.2, 0.9], detection: [-0.1, 0.7]}
    methods:
      - {name: logistic, lambdas: 1}
      - {name: neighbours, estimator: classifier.py:neighbours, lambdas: [5, 15, 45], folds: 5}
    measures: [occupancy_rmse, mse, measure.py:brier]
    grid: {covariates: 1}
  recapture:
    kind: study.py:mark_recapture
    replicates: 2000
    grid: {capture_chance: [0.1, 0.2, 0.4]}
