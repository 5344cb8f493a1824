# The first Python that is 3.12 or later, since an older one gets a JAX without the fused kernel.
ifndef PYTHON
PYTHON := $(shell for python in python3 python3.14 python3.13 python3.12; do \
	$$python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$python && exit; \
	done; echo python3)
endif
VENV ?= .venv
# Further requirements for pip, such as "jax==0.11.*".
PINS ?=
# Which tests `make test` runs, by their marks.
TESTS ?= not slow and not lengthy

BIN := $(VENV)/bin
CUDA := $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo cuda,)

.PHONY: reproduce test test-all lint gpu-check

reproduce: $(VENV)/.installed
	$(BIN)/evojax-lab reproduce $(ARGS)

test: $(VENV)/.installed-for-tests
	$(BIN)/pytest -q -n 2 --dist worksteal -m "$(TESTS)" $(ARGS)

test-all: $(VENV)/.installed-for-tests
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A Python that already has JAX for CUDA is used as it is, and nothing is installed.
gpu-check:
	@if $(PYTHON) -c 'import jax; jax.devices("cuda")' 2>/dev/null; then python=$(PYTHON); \
	else $(MAKE) $(VENV)/.installed && python=$(BIN)/python; fi && $$python -m benchmarks.gpu_check $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(if $(CUDA),[cuda])" $(PINS)
	touch $@

$(VENV)/.installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$(CUDA)test,lint]" $(PINS)
	touch $@ $(VENV)/.installed
