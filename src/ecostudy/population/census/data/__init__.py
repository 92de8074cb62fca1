"""Read yearly counts, removals and covariates from a user's tables."""
