# Choose among 256 models by AICc, average over them, or put every covariate in one penalised model?
title: Many models, or one with a penalty?
studies:
  selection_or_penalty:
    kind: occupancy
    title: AICc beside a cross-validated penalty, as the truth gets denser
    replicates: 2
    lambda_occupancy: [0.1, 0.3, 1, 3, 10]
    lambda_detection: [0.1, 0.3, 1, 3, 10]
    methods:
      - {name: ridge, folds: 5}
      - {name: lasso, l1_ratio: 1, folds: 5}
      - aicc_best
      - aicc_average
    measures: [log_score_loss, occupancy_rmse, detection_rmse]
    grid:
      truth: {first: 1, last: 50}
      relevant_share: [0.25, 0.5, 1]
      sites: [60, 250]
      visits: 3
      covariates: 4
      occupancy_rate: 0.5
      detection_rate: 0.5
