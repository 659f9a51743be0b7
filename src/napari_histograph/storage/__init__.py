"""Model folders, result folders and the feature cache."""
