"""Pretrained ViTs: their weights, and the one prompted forward pass."""
