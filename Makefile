PYTHON ?= python3
BIN = .venv/bin
PARTS = analysis cli core edge export firmware_bridge recordings training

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

# mypy cannot follow package-dir, so it gets a folder of links that looks like the installed package.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typing && mkdir -p .typing/ethoedge
	for part in $(PARTS) api/*.py; do ln -s ../../$$part .typing/ethoedge/; done
	MYPYPATH=.typing $(BIN)/mypy -p ethoedge
