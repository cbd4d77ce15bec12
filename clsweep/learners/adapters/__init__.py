"""Learners that add low-rank updates to the weights of the frozen backbone."""
