"""Frozen features of ViT-B on a CPU that has AVX2 and no bf16 units."""
