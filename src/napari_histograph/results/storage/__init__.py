"""Results and reviews as folders and tables."""
