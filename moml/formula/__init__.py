"""From formulas and data frames to design matrices."""
