"""From a slide to its patches' features and their graph."""
