"""The penalised rivals."""
