# What is the VC dimension of each nonlinear model? How does it depend on the range of N, and on
# covariates? A replicate is one trial: a fit to random labels at each of eight sample sizes.
title: The VC dimension of nonlinear population models
studies:
  families:
    kind: ecostudy.population.study.dimensions:STUDY
    title: Each family, as the range of N widens
    replicates: 4000
    grid:
      candidate: [R, gompertz, RI, theta_logistic, hassell, beverton_holt] # three linear controls
      size_ratio: [1.1, 2, 10, 100] # the largest N over the smallest

  covariates:
    kind: ecostudy.population.study.dimensions:STUDY
    title: Each family with one, two and four covariates
    replicates: 4000
    grid:
      candidate:
        - theta_logistic_I
        - theta_logistic_II
        - theta_logistic_IV
        - hassell_I
        - hassell_II
        - hassell_IV
        - beverton_holt_I
        - beverton_holt_II
        - beverton_holt_IV
