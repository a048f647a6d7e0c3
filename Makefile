PYTHON ?= python3
BIN := .venv/bin
# The tests start tipc over a thousand times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: coverage demo lint test

demo: .venv/installed
	$(BIN)/tipc run matrices/demo/matrix.txt lite_train_lite_infer --python $(BIN)/python
	$(BIN)/tipc run matrices/demo/matrix.toml --python $(BIN)/python -j 2

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A job that is being traced starts cold, so the tests of warm starts are left out.
coverage: .venv/tools
	rm -rf .coverage
	$(BIN)/coverage run -m pytest --numprocesses 4 --dist worksteal -k "not warm and not preload" $(TESTS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage html
	$(BIN)/coverage report

.venv/tools: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[coverage,lint,ray]'
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@
