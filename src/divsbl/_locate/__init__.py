"""Sources off the grid."""
