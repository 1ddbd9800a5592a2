"""What depends on Phi alone."""
