"""A slide cut into patches, or into the quad-tree's fields and tiles."""
