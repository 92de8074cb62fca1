# Both papers at full size. Any key left out takes the paper's value; docs/config.md lists them all.
# yaml-language-server: $schema=schema.json
name: paper # results/paper and figures/paper
title: Two simulation studies in statistical ecology, rerun
seed: 1

studies:
  occupancy: # any label; it names the output directory
    kind: occupancy
    title: Penalised occupancy models
    replicates: 30
    grid: # every factor takes a value, a list, or a range such as {first: 1, last: 200}
      sites: 250
      visits: 2
      truth: 44 # the first draw of the coefficients with the paper's Bayes rates, 92% and 92.6%
    lambda_occupancy: [0, 1e-4, 1e-3, 0.01, 0.1]
    lambda_detection: [0, 1e-4, 1e-3, 0.01, 0.1]
    methods:
      # As written: both converge, with the penalty set against the summed log-likelihood.
      - direct
      - em
      # A hypothesis about what the authors ran: direct on the mean log-likelihood, and EM stopped
      # after 10 iterations.
      - direct_reconstructed
      - em_reconstructed

  ricker:
    kind: ricker
    title: Choosing a population model
    replicates: 500
    criteria: [FPE, SIC, SRM]
    figures: main # `all` adds a plot of each measure against each factor
    grid: # levels are crossed within a block, and the grid is the union of the blocks
      - model: M
        initial_size: 100
        growth_rate: [0.5, 1, 1.5]
        noise_sd: [0.05, 0.1, 0.25, 0.5]
        series_length: [10, 20, 50, 100]
      - model: [R, RI, RII]
        initial_size: [100, equilibrium]
        growth_rate: [0.5, 1, 1.5]
        density_effect: -0.01
        covariate_effect: [0.05, 0.1, 0.25, 0.5] # RI and RII only; the slides do not print these
        noise_sd: [0.05, 0.1, 0.25, 0.5]
        series_length: [10, 20, 50, 100]

  ricker_q-2:
    kind: ricker
    title: The same, with q − 2 regression rows
    figures: none
    grid: {model: [M, R], lost_rows: 2}

  ibex: # runs once data/ibex.txt is there; `snakemake --cores 1 ibex` downloads it
    kind: ibex
    title: The Alpine ibex case study
    # data: my_copy/ibex.txt
