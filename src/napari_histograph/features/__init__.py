"""Encoders and the extraction pipeline."""
