PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint envs/constraints.txt
WORKERS ?= 2
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup

.PHONY: run test test-fast golden lint benchmark install
.DELETE_ON_ERROR:

run: install
	$(BIN)/dissensus run --configfile config.yaml

test: install
	$(PYTEST)

test-fast: install
	$(PYTEST) -m 'not slow'

golden: install
	$(BIN)/pytest tests/golden/test_stages.py --regenerate-golden

lint: install
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/lint-imports

benchmark: install
	PATH="$(CURDIR)/$(BIN):$$PATH" benchmarks/run $(MIRROR)

install: .venv/installed

# A venv holds to the Python that made it, so another version needs a fresh one.
.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

# torch goes first, so that no other package picks a build of it.
.venv/installed: .venv/pyvenv.cfg pyproject.toml envs/constraints.txt
	$(INSTALL) torch
	$(INSTALL) --editable '.[dev]'
	touch $@
