"""Cross-validation, external validation, intervals and comparisons."""
