"""Parse the text of cells: missing values, numbers, dates and times."""
