"""The Ricker study's tables, figures and findings."""
