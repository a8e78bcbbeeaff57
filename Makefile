PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-cluster lint benchmark

demo: .venv/ready
	$(BIN)/milpipe run

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile

test-cluster: .venv/ready
	$(BIN)/pytest tests/cluster

# flows/ and catalogs/ are installed inside the package, so the checkers get a copy laid out that way.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint/milpipe && mkdir -p build/lint && cp -R milpipe build/lint/ && cp -R flows catalogs build/lint/milpipe/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml milpipe
	cd build/lint && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

benchmark: .venv/ready
	$(BIN)/uv sync --frozen --inexact --group bench
	$(BIN)/python benchmarks/performance.py

.venv/ready: pyproject.toml uv.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || { $(BIN)/python -m ensurepip >/dev/null && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@
