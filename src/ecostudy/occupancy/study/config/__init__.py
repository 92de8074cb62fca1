"""The factors, methods and config keys of the occupancy study."""
