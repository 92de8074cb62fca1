"""From a user's table to sites, visits and covariates."""
