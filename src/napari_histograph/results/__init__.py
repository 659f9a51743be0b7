"""What is known of one slide."""
