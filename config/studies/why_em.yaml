# Why does EM appear to win? The hypothesis: the two methods met different penalty scales, and EM
# was stopped early. This crosses method, scale and stopping rule over 200 drawn truths.
title: Why EM appears to win
studies:
  crossed:
    kind: occupancy
    title: Method × penalty scale × stopping rule
    grid: {truth: {first: 1, last: 200}}
    methods:
      - direct
      - em
      - {name: direct_mean, penalty_scale: mean}
      - {name: em_mean, estimator: em, penalty_scale: mean}
      - {name: direct_10, max_iterations: 10}
      - {name: em_10, estimator: em, max_iterations: 10}
      - {name: direct_mean_10, penalty_scale: mean, max_iterations: 10}
      - {name: em_mean_10, estimator: em, penalty_scale: mean, max_iterations: 10}
    compare:
      - [em, direct] # the method alone, on each scale and under each stopping rule
      - [em_mean, direct_mean]
      - [em_10, direct_10]
      - [em_mean_10, direct_mean_10]
      - [direct_mean, direct] # the scale alone
      - [em_10, em] # the stopping rule alone
      - [em_10, direct_mean] # the reconstructed reading

  path:
    kind: occupancy
    title: Stopping early beside the ridge path
    grid: {truth: {first: 1, last: 200}}
    lambda_occupancy: 0
    lambda_detection: 0
    compare: []
    methods:
      - {name: ridge, lambdas: [0.001, 0.01, 0.1, 0.3, 1, 2, 3, 10, 30]}
      - {name: em_1, estimator: em, max_iterations: 1}
      - {name: em_2, estimator: em, max_iterations: 2}
      - {name: em_3, estimator: em, max_iterations: 3}
      - {name: em_5, estimator: em, max_iterations: 5}
      - {name: em_10, estimator: em, max_iterations: 10}
      - {name: em_30, estimator: em, max_iterations: 30}
      - {name: em_100, estimator: em, max_iterations: 100}
