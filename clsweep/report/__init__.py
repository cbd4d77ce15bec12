"""Statistics, tables and figures from stored results."""
