# Ridge, lasso or elastic net? Each chooses λ by cross-validation, as a user would have to.
title: Ridge, lasso or elastic net?
studies:
  penalties:
    kind: occupancy
    title: Three penalties, as the truth gets denser
    replicates: 5
    lambda_occupancy: [0.3, 1, 3, 10]
    lambda_detection: [0.3, 1, 3, 10]
    methods:
      - {name: ridge, folds: 5}
      - {name: lasso, l1_ratio: 1, folds: 5}
      - {name: elastic_net, l1_ratio: 0.5, folds: 5}
    grid:
      truth: {first: 1, last: 40}
      relevant_share: [0.125, 0.25, 0.5, 1]
      correlation: [0, 0.7]
      occupancy_rate: 0.5
      detection_rate: 0.5
