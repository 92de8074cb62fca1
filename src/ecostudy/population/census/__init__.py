"""Select a population model for a user's census."""
