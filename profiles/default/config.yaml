# Snakemake reads this file on every run, and it overrides --profile key by key.

# File names contain digests of the config and code, so Snakemake need not track either.
rerun-triggers: mtime

# A plain rerun recovers from a kill. The workflow has its own lock, released on process exit.
rerun-incomplete: true
nolock: true

scheduler: greedy
show-failed-logs: true
