PYTHON ?= python3
BIN := .venv/bin
# The tests start tipc over a thousand times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: .venv/installed
	$(BIN)/tipc run matrices/demo/matrix.txt lite_train_lite_infer --python $(BIN)/python
	$(BIN)/tipc run matrices/demo/matrix.toml --python $(BIN)/python -j 2

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@
