"""Growth models with a nonlinear density term."""
