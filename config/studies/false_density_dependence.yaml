# How often do the criteria find density dependence in a random walk, which has none? And how much
# worse does counting error make it?
title: False density dependence and counting error
studies:
  random_walk:
    kind: ricker
    title: A random walk, with M against R
    replicates: 20000
    criteria: [FPE, SIC, SRM, AIC, AICc, BIC, LOO]
    candidates: [M, R]
    grid:
      model: random_walk
      noise_sd: 0.2
      series_length: [10, 20, 50, 100]
      count_sd: [0, 0.1, 0.2, 0.4]
