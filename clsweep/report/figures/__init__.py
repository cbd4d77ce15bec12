"""Figures. Only what draws one imports this package, because matplotlib is slow to load."""
