"""The likelihoods of y, given Phi x."""
