"""The fit of one candidate to one series, with a common array interface for every family."""
