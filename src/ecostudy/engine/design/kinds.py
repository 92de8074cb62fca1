"""References to the built-in studies by kind. Each is imported only if a config uses it."""

KINDS = {
    "occupancy": "ecostudy.occupancy.study:STUDY",
    "ricker": "ecostudy.population.study:STUDY",
    "ibex": "ecostudy.population.ibex:STUDY",
}
