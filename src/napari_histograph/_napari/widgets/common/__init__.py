"""What several docks are built from."""
