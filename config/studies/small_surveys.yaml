# How accurate is the estimate of occupancy in a small survey? Occupancy and detection are constant.
title: Bias and spread of estimated occupancy in small surveys
studies:
  constant:
    kind: occupancy
    title: Occupancy 0.7 and detection 0.3, by maximum likelihood
    replicates: 5000
    truths:
      constant: {occupancy: [0.8473], detection: [-0.8473]} # the logits of 0.7 and 0.3
    methods: {name: maximum likelihood, lambdas: 0}
    measures: mean_occupancy # with its bias, empirical SE, RMSE and coverage
    grid:
      sites: [20, 40, 60]
      visits: [2, 5, 10]
      test_sites: 2 # no measure here uses the test set
