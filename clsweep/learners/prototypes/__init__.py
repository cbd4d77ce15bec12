"""Learners whose classifier takes no gradient: class means and ridge regression, on frozen or adapted features."""
