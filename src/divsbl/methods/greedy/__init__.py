"""The greedy rivals."""
