"""Compute rows, store them as shards, and summarise them."""
