# Which criterion should choose a local model's neighbours and degree? And when does a local model
# forecast better than one Ricker fit to all the years?
title: Local models
studies:
  tuning:
    kind: ecostudy.population.study.local_models:STUDY
    title: Four criteria, four truths
    replicates: 10000
    criteria: [SRM, FPE, SIC, LOO]
    candidates: [R, local]
    grid: # each has its equilibrium K at 100, and starts there
      - &design
        model: R # 1 − N/K
        growth_rate: 1
        density_effect: -0.01
        initial_size: equilibrium
        noise_sd: 0.15
        series_length: [10, 20, 50, 100]
      # −0.8·ln(N/K)
      - {<<: *design, model: gompertz, growth_rate: 0.8, density_effect: -0.008}
      # 0.5·(1 − (N/K)⁴)
      - {<<: *design, model: theta_logistic, growth_rate: 0.5, density_effect: -0.005, theta: 4}
      # 0.3 below K, and −0.5 from K on
      - {<<: *design, model: step, growth_rate: 0.3, density_effect: -0.003, theta: 1.6666667}
