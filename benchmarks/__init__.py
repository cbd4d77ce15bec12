"""Speed is measured here, never in a test. Each module runs as `python -m benchmarks.NAME`."""
