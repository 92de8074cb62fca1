"""The occupancy study's tables, figures and findings."""
