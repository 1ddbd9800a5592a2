"""The priors over x."""
