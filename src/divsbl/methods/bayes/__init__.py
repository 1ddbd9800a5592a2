"""The Bayesian rivals."""
