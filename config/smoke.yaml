# Both studies at a small size, to test an installation or a cluster profile.
name: smoke
studies:
  occupancy:
    kind: occupancy
    replicates: 4
    grid: {sites: 100}
    lambda_occupancy: [0.01, 1]
    lambda_detection: [0.01, 1]
  ricker:
    kind: ricker
    replicates: 50
    figures: main
    grid: {model: [M, R], growth_rate: 1, noise_sd: 0.1, series_length: [10, 50]}
