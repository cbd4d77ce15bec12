"""Data sets in the forms that users have them, read into one shape."""
