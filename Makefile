PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test test-slow lint docs bench rivals calibration papers mnist

demo: .venv/.demo
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(BIN)/pytest -q -n 2

test-slow: .venv/.test
	$(BIN)/pytest -q -n 2 -m slow

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build --quiet

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py --data $(DATA)
	$(BIN)/python benchmarks/generality.py
	$(BIN)/python benchmarks/networks.py --data $(DATA)

rivals: .venv/.rivals
	$(BIN)/python benchmarks/regression.py --data $(DATA)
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

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One stamp for each extra in pyproject.toml.
.venv/.%: .venv/.core
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
