"""Finding, naming, identifying and safely writing files."""
