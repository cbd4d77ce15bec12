"""Looking after a whole store: its runs across experiments, its size, its soundness, and copies of it."""
