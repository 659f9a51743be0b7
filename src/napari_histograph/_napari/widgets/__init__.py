"""A folder for each dock."""
