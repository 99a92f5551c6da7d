PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Without it, every process that the tests start would compile PyTorch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/whenabouts demo --out runs/demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	@# pip fetches PyTorch from wherever it is set up to. uv installs the rest in a fraction of pip's time.
	$(BIN)/python -m pip install --no-compile --no-deps -c constraints.txt torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@
