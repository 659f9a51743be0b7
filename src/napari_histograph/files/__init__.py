"""Finding, naming, identifying, caching and safely writing files."""
