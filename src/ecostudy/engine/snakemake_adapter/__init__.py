"""Every use of Snakemake's Python objects. No other package imports Snakemake."""
