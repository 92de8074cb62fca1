"""Benchmarks of ecostudy against peer implementations. Run `make bench`."""
