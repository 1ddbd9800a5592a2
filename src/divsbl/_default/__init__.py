"""The default solver: several models, and one measure that chooses among them."""
