"""A trained model's folder: its card, its weights, and what it knows of its cohort."""
