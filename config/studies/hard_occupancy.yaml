# What makes occupancy hard? Each block varies one factor of the base design.
title: What makes occupancy hard?
studies:
  hard:
    kind: occupancy
    title: One factor at a time
    replicates: 15
    intervals: true
    methods:
      - {name: unpenalised, lambdas: 0}
      - {name: ridge, lambdas: 1}
    grid:
      - &usual {truth: {first: 1, last: 50}, occupancy_rate: 0.5, detection_rate: 0.5}
      - {<<: *usual, occupancy_rate: [0.1, 0.3, 0.7, 0.9]}
      - {<<: *usual, detection_rate: [0.1, 0.3, 0.7, 0.9]}
      - {<<: *usual, visits: [1, 4, 8]}
      - {<<: *usual, sites: [50, 100, 1000]}
      - {<<: *usual, covariates: [2, 4, 16]}
      - {<<: *usual, relevant_share: [0.125, 1]}
      - {<<: *usual, distribution: [laplace, fixed]}
      - {<<: *usual, correlation: [0.5, 0.9]}
      - {<<: *usual, missing: [0.4, 0.8]}
