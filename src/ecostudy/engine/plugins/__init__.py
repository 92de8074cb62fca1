"""Load, call and validate plug-ins, and compute digests of code."""
