"""Speed is measured here, never in a test. Each module runs as `python -m benchmarks.NAME`."""

import os

from clsweep.torch_environment import torch_environment

os.environ.update(torch_environment())  # as under `clsweep run`
