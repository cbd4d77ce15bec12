"""The Optuna search: rounds, successive halving and the final comparison."""
