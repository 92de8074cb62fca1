"""The papers' printed values and claims, and the rule that compares a run with them."""
