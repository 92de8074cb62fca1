"""Model-independent output: tables, figures, saved analyses and the HTML report."""
