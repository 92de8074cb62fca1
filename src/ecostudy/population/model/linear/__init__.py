"""Growth models that are linear in their coefficients."""
