PYTHON ?= python3
SEED ?= 0
BIN := .venv/bin

.PHONY: demo quick test lint schemas pins

demo: .venv/ready
	$(BIN)/rsi demo --seed $(SEED)

quick: .venv/ready
	$(BIN)/pytest --quick --numprocesses 2 --dist worksteal -rfE

test: .venv/ready
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/ready
	$(BIN)/python -c "from rsi_pipeline.onboarding.starter import Path, write_schemas; write_schemas(Path('schemas'))"

# Records the versions in .venv, after an upgrade there.
pins:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv, PyTorch included. This takes a few minutes."
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@

# pip compiles on one core, and much that is never imported. Files for other Pythons fail.
.venv/ready: .venv/installed
	@$(BIN)/python -m compileall -qq -j0 -x '/tests/|/transformers/models/.*/modeling_' .venv/lib 2> /dev/null || true
	@touch $@
