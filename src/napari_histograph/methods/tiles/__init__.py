"""HC-GCN and its comparisons, whose tiles vote."""
