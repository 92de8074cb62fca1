"""Present a census analysis as text, tables, figures and JSON."""
