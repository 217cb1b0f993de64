# Everything is installed in .venv, at the versions of the lock files.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-annotate --custom-compile-command "make lock" pyproject.toml

.PHONY: up demo test quick lint bench lock

up: .venv/installed
	$(BIN)/mesh up

demo: .venv/installed
	$(BIN)/mesh demo

# Without the agent programs, the tests that need them say so: skipped here, failed in CI.
test: .venv/developing
	-$(BIN)/python -m tests.support.programs
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

quick: .venv/developing
	$(BIN)/pytest --numprocesses 3 --dist worksteal \
		-m "not (netns or hosts or browser or packaging)" $(ARGS)

lint: .venv/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/developing
	$(BIN)/python -m tests.benchmarks $(ARGS)

lock: .venv/developing
	$(COMPILE) --output-file requirements.lock
	$(COMPILE) --group dev --constraints requirements.lock --output-file requirements-dev.lock

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) install --require-hashes --requirement requirements.lock
	$(PIP) install --no-deps --editable .
	touch $@

.venv/developing: .venv/installed requirements-dev.lock
	$(PIP) install --require-hashes --requirement requirements-dev.lock
	touch $@
