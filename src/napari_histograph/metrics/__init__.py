"""Scores of a set of calls, how sure they are, and an evaluation that compares methods."""
