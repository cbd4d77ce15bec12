"""One method a file: `NAME.py` holds the learner and `NAME_settings.py` its torch-free settings."""
