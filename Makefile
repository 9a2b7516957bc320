PYTHON ?= python3
DATA ?= ../shared/data
TESTS ?= tests
RSCRIPT ?= Rscript
BIN := .venv/bin
RELEASE := f6c1c05
BESIDE := --release .venv/release/bin/python

.PHONY: demo test test-slow test-install test-oldest lint docs bench rivals calibration papers mnist
.PHONY: .venv/release

demo: .venv/.demo
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(BIN)/pytest -q -n 2 $(TESTS)

test-slow: .venv/.test
	$(BIN)/pytest -q -n 2 -m slow $(TESTS)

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

bench: .venv/release
	$(BIN)/python benchmarks/speed.py --data $(DATA) $(BESIDE)
	$(BIN)/python benchmarks/cores.py --data $(DATA)
	$(BIN)/python benchmarks/command.py --data $(DATA) $(BESIDE)
	$(BIN)/python benchmarks/topics.py --data $(DATA) $(BESIDE) ergodica
	PYTHONPATH=benchmarks $(BIN)/python -m race --data $(DATA)
	PYTHONPATH=benchmarks $(BIN)/python -m hard --rivals
	$(BIN)/python benchmarks/generality.py
	$(BIN)/python benchmarks/simulated_groups.py
	$(BIN)/python benchmarks/networks.py --data $(DATA) $(BESIDE)

rivals: .venv/.rivals
	$(BIN)/python benchmarks/regression.py --data $(DATA)
	$(BIN)/python benchmarks/multilevel.py --data $(DATA) --rscript $(RSCRIPT) --gpboost $(BIN)/python
	$(BIN)/python benchmarks/mixed_models.py --rscript $(RSCRIPT)
	$(BIN)/python benchmarks/smooths.py --data $(DATA) --rscript $(RSCRIPT)
	$(BIN)/python benchmarks/families.py --data $(DATA) --rscript $(RSCRIPT)
	$(BIN)/python benchmarks/topics.py --data $(DATA)

calibration: .venv/.bench
	$(BIN)/python benchmarks/calibration.py --data $(DATA)
	$(BIN)/python benchmarks/ranks.py
	$(BIN)/python benchmarks/kills.py

papers: .venv/.bench
	PYTHONPATH=benchmarks $(BIN)/python -m papers.ma
	PYTHONPATH=benchmarks $(BIN)/python -m papers.ma_topics --data $(DATA)
	PYTHONPATH=benchmarks $(BIN)/python -m papers.lu
	PYTHONPATH=benchmarks $(BIN)/python -m papers.mnist --redraw

mnist: .venv/.bench
	PYTHONPATH=benchmarks $(BIN)/python -m papers.mnist --data $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The release, with the dependencies' versions in .venv. It is checked each time, as those and the
# source change. Both sides get bytecode, but for any file of a dependency that does not compile.
.venv/release: .venv/.bench
	$(BIN)/python -m venv $@
	$(BIN)/python -m pip freeze --exclude ergodica --exclude-editable > $@/versions.txt
	$@/bin/python -m pip install --quiet --compile --constraint $@/versions.txt \
		"git+file://$(CURDIR)@$$(git rev-parse $(RELEASE))"
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true

# One stamp for each extra in pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
