"""Slides with their labels and patients: tables, matching, checks and splits."""
