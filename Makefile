PYTHON ?= python3
BIN = .venv/bin
TOP_LEVEL_PARTS = edge export firmware_bridge training

.PHONY: setup demo test lint

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/ethoedge demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# mypy and import-linter cannot follow package-dir, so they get a folder of links that looks like the installed package.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typing && mkdir -p .typing/ethoedge
	for part in $(TOP_LEVEL_PARTS) ethoedge/*; do ln -s ../../$$part .typing/ethoedge/; done
	cd .typing && ../$(BIN)/lint-imports --no-cache --no-logo ../pyproject.toml
	cd .typing && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache -p ethoedge
