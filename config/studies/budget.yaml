# More sites or more visits? Every design makes 600 visits in all.
title: Sites or visits, under a fixed budget?
studies:
  budget:
    kind: occupancy
    title: 600 visits, shared out in six ways
    replicates: 25
    intervals: true
    methods: [{name: ridge, lambdas: 1}, {name: unpenalised, lambdas: 0}]
    grid:
      - &usual
        sites: 300
        visits: 2
        truth: {first: 1, last: 40}
        covariates: 2
        relevant_share: 1
        occupancy_rate: 0.4
        detection_rate: [0.15, 0.4, 0.8]
      - {<<: *usual, sites: 200, visits: 3}
      - {<<: *usual, sites: 150, visits: 4}
      - {<<: *usual, sites: 100, visits: 6}
      - {<<: *usual, sites: 60, visits: 10}
      - {<<: *usual, sites: 30, visits: 20}
