# Does SRM's lead grow in forecasts of several steps? The slides say so, but do not test it.
title: Does SRM's lead grow with the forecast horizon?
studies:
  horizon:
    kind: ricker
    title: Forecasts of 1 to 20 steps from 20 years
    replicates: 20000
    criteria: [FPE, SIC, SRM, AICc]
    grid:
      model: [M, R, RII, theta_logistic] # the last is not among the candidates
      initial_size: 100
      growth_rate: 0.5
      covariate_effect: 0.1
      noise_sd: 0.1
      series_length: 20
      horizon: [1, 2, 3, 5, 10, 20]
