"""A run and its id; a stored run, made again; and the frozen features that a run reads."""
