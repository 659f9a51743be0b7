"""Features saved as files, by Histograph or by other tools."""
