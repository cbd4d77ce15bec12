PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS := constraints.txt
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

# The AWS cluster file is for the Ray of constraints.txt, which its nodes install.
test-oldest: build/oldest.txt
	rm -rf build/oldest-store
	CLSWEEP_STORE=build/oldest-store $(MAKE) VENV=build/oldest CONSTRAINTS=$< demo
	PYTEST_ADDOPTS=--ignore=tests/cluster/test_aws.py $(MAKE) VENV=build/oldest CONSTRAINTS=$< test-all

# Each dependency at its lower bound.
build/oldest.txt: pyproject.toml
	mkdir -p build
	sed -nE '/^dependencies/,/^]/s/^ *"([^[>]+)[^>]*>=([^,"]+).*/\1==\2/p' $< > $@

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "clsweep needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint $(CONSTRAINTS) --editable '.[dev]'
	touch $@
