"""Mergeable summaries of the occupancy study's rows."""
