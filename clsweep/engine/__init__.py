"""The cohort loop, with its batches, evaluation and checkpoints."""
