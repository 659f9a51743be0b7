"""The patch graph and the torch modules that classify it."""
