"""Searches: the scheduler, its log of decisions, Optuna's proposals, and the final comparison."""
