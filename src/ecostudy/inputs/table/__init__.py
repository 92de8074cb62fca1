"""A table in memory: its source, its columns and their types."""
