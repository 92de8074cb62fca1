# Does SRM recognise and forecast nonlinear dynamics better with each model's measured VC dimension
# than with its number of parameters? How much more often does it select a spurious curve?
title: SRM with a measured VC dimension
studies:
  nonlinear:
    kind: ricker
    title: Nonlinear truths
    replicates: 5000
    criteria: [SRM, SRM_measured, AICc]
    candidates: [M, R, theta_logistic, hassell, beverton_holt]
    grid:
      - &design
        model: theta_logistic
        theta: 3
        growth_rate: 0.5
        initial_size: [10, equilibrium] # a recovery shows far more of the curve
        noise_sd: [0.05, 0.15]
        series_length: [10, 20, 50, 100]
      - {<<: *design, model: [hassell, beverton_holt], growth_rate: 2}

  linear:
    kind: ricker
    title: Linear truths, where every curve is false complexity
    figures: main
    replicates: 5000
    criteria: [SRM, SRM_measured, AICc]
    candidates: [M, R, theta_logistic, hassell, beverton_holt]
    grid:
      model: [random_walk, M, R]
      growth_rate: 0.5
      initial_size: [10, equilibrium]
      noise_sd: [0.05, 0.15]
      series_length: [10, 20, 50, 100]

  theta_only:
    kind: ricker
    title: Ricker against the theta-logistic alone
    figures: main
    replicates: 5000
    criteria: [SRM, SRM_measured, AICc]
    candidates: [M, R, theta_logistic]
    grid:
      model: [R, theta_logistic]
      theta: 3
      growth_rate: 0.5
      initial_size: [10, equilibrium]
      noise_sd: [0.05, 0.15]
      series_length: [10, 20, 50, 100]
