"""Whole images and volumes, which share no inference with the default solver."""
