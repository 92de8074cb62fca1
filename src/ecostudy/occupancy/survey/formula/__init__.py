"""From R formulas to design matrices."""
