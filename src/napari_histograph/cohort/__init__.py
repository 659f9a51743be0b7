"""Labels, patients and splits."""
