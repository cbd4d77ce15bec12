"""Labels become tasks."""
