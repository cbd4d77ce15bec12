"""The store: the only source of truth, on any fsspec URL."""
