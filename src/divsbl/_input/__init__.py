"""Checks and conversion of the caller's arguments, each done once."""
