"""A fitted survey as text, tables, figures and JSON."""
