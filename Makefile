PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := torch==2.11.0 torchvision==0.26.0 timm==1.0.28
OLDEST_VENV ?= build/oldest
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
QUICK := smoke or not (slow or servers)

# pip compiles nothing ahead, which saves minutes, so Python must be able to keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint test test-slow test-all test-oldest test-slurm test-autoscaler

demo: $(VENV)/installed
	$(BIN)/clsweep run experiments/mvp_ablation.yaml --profile demo

test: $(VENV)/installed
	$(PYTEST) -m '$(QUICK)'

test-slow: $(VENV)/installed
	$(PYTEST) -m 'not ($(QUICK))'

test-all: test test-slow

# On this machine's Slurm, or on one that is started for it. The nodes must see the tests' folder, so it lies in here.
test-slurm: $(VENV)/installed
	mkdir -p build
	$(BIN)/python -m tests.slurm.cluster $(BIN)/pytest --basetemp build/slurm tests/slurm

test-autoscaler: $(VENV)/installed
	$(BIN)/pytest tests/autoscaler

# Torch pins its own CUDA libraries, Triton and setuptools, so those leave the constraints with it.
test-oldest:
	$(PYTHON) -m venv $(OLDEST_VENV)
	grep -Ev '^(torch|timm|triton|nvidia|cuda|setuptools)' constraints.txt > $(OLDEST_VENV)/constraints.txt
	$(OLDEST_VENV)/bin/pip install --quiet --no-compile --constraint $(OLDEST_VENV)/constraints.txt $(OLDEST) --editable '.[dev]'
	$(OLDEST_VENV)/bin/pytest -m 'not servers' tests/device tests/engine tests/learners tests/test_backbones.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "clsweep needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
