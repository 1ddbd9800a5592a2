"""Inference among near-parallel columns."""
