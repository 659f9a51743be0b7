"""DiffPool and its comparisons, which pool a bag of patch features."""
