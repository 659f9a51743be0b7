"""Linear discriminants, which the other methods start from."""
