"""The experiment file: reading, checking, and expansion into runs."""
