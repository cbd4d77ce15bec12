"""A Ray cluster made of the nodes of a Slurm job."""
