"""Image files become square arrays of 8-bit RGB."""
