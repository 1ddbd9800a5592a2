"""The block prior on local differences, for images."""
