"""Study definitions, config validation, and the expansion of grids into settings."""
