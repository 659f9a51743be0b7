"""The histograph command."""
