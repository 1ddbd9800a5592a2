"""Expectation propagation: the first fit."""
