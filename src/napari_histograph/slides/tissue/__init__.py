"""Which parts of a slide are tissue, and which are glass, ink or other artefacts."""
