"""Jobs on Ray. Import `session` first: Ray reads its environment as it is imported."""
