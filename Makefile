PYTHON ?= python3
DATA ?= ../shared/data
TESTS ?= tests
RSCRIPT ?= Rscript
RIVALS_PYTHON ?= python3.12
CUDA ?= cuda12
BIN := .venv/bin

# The modules of benchmarks/. `make bench-NAME` runs one, and rewrites its tables in the manual.
OURS := speed command simulated_groups answers topics bridges recipes scale parquet_scale hard
IN_R := mixed_models smooths families formulas
IN_PYTHON := beside_bambi topic_rivals
CHECKS := calibration ranks kills
MEASURE = PYTHONPATH=benchmarks MADE_BY="make $@"

.PHONY: demo test test-slow test-torch test-install test-oldest lint docs
.PHONY: bench rivals calibration papers mnist bench-gpu bytecode

demo: .venv/.demo
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(BIN)/pytest -q -n 2 $(TESTS)

test-slow: .venv/.test
	$(BIN)/pytest -q -n 2 -m slow $(TESTS)

test-torch: .venv/.test .venv/.torch
	$(BIN)/pytest -q -m "slow or not slow" tests/pytorch

test-install:
	PYTHON=$(PYTHON) .ci/install

# Every dependency and extra at its lower bound, in an environment of its own.
test-oldest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct --editable ".[test,feather]"
	.venv/oldest/bin/pytest -q -n 2 $(TESTS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

bench: $(addprefix bench-,$(OURS) race networks)

rivals: $(addprefix bench-,$(IN_R) multilevel $(IN_PYTHON))

calibration: $(addprefix bench-,$(CHECKS))

$(addprefix bench-,$(OURS) race $(CHECKS)): bench-%: bytecode
	$(MEASURE) $(BIN)/python -m $* --data $(DATA)

$(addprefix bench-,$(IN_R)): bench-%: bytecode
	$(MEASURE) $(BIN)/python -m $* --data $(DATA) --rscript $(RSCRIPT)

$(addprefix bench-,$(IN_PYTHON)): bench-%: .venv/rivals/.installed
	$(MEASURE) .venv/rivals/bin/python -m $* --data $(DATA)

bench-multilevel: .venv/rivals/.installed
	$(MEASURE) .venv/rivals/bin/python -m multilevel --data $(DATA) --rscript $(RSCRIPT)

bench-networks: .venv/networks/.installed
	$(MEASURE) .venv/networks/bin/python -m networks --data $(DATA)

papers: .venv/.bench
	$(MEASURE) $(BIN)/python -m papers.ma
	$(MEASURE) $(BIN)/python -m papers.ma_topics --data $(DATA)
	$(MEASURE) $(BIN)/python -m papers.lu
	$(MEASURE) MADE_BY="make mnist" $(BIN)/python -m papers.mnist --redraw

mnist: .venv/$(CUDA)/.installed
	$(MEASURE) .venv/$(CUDA)/bin/python -m papers.mnist --data $(DATA)

bench-gpu: .venv/$(CUDA)/.installed
	$(MEASURE) .venv/$(CUDA)/bin/python -m gpu

# An installation has bytecode, so timed imports get it too. A dependency's file may not compile.
bytecode: .venv/.bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true

# The rivals, the networks and CUDA have environments of their own: $(call environment,PYTHON,REQUIREMENTS).
define environment
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(1) $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D) --editable $(2)
	$(@D)/bin/python -m compileall -q src
	touch $@
endef

.venv/rivals/.installed: pyproject.toml | $(BIN)/python
	$(call environment,$(RIVALS_PYTHON),".[rivals]")

.venv/networks/.installed: pyproject.toml | $(BIN)/python
	$(call environment,$(BIN)/python,".[bench-networks]")

.venv/$(CUDA)/.installed: pyproject.toml | $(BIN)/python
	@nvidia-smi -L || { echo "This needs an NVIDIA GPU, and nvidia-smi found none."; exit 1; }
	$(call environment,$(BIN)/python,".[bench-gpu]" "jax[$(CUDA)]")

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra in pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
