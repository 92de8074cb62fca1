# When do trees beat the logistic model? Every method tunes itself by cross-validation.
title: When do trees beat the logistic model?
studies:
  trees: &study
    kind: occupancy
    title: Three truths, with a detection rate of 0.5
    replicates: 20
    methods: [ridge, splines, trees, auto, naive_trees]
    measures: [log_score_loss, occupancy_rmse, mean_occupancy]
    truths:
      linear:
        occupancy: [0, 1, -1, 0.5, -0.5, 0, 0, 0, 0]
        detection: [0, 1, -1, 0.5, -0.5, 0, 0, 0, 0]
    grid: &grid
      truth: [linear, steps, smooth]
      sites: [100, 250, 1000, 2500]
      detection_rate: 0.5
      visits: 3
      test_sites: 2000

  low_detection:
    <<: *study
    title: The same, with a detection rate of 0.2
    grid: {<<: *grid, detection_rate: 0.2}
