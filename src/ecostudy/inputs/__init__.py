"""Read users' files and DataFrames into columns of numbers, dates and categories."""
