"""`clsweep check`: a user's own code, tested on synthetic data for what the engine expects of it."""
