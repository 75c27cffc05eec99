PYTHON ?= python3
BIN := .venv/bin
# A folder with subfolders of further .tflite files to test.
CORPUS ?=
PYTEST = $(BIN)/pytest -n auto --maxprocesses 4 $(if $(CORPUS),--corpus=$(CORPUS))

.PHONY: lab test lint corpus notebooks docs benchmark

lab: .venv/installed
	$(BIN)/deltalab lab notebooks $(LAB_OPTIONS)

test: .venv/installed
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

corpus: .venv/installed
	$(PYTEST) --everything --seeds 300 tests/test_corpus.py tests/test_random_models.py tests/test_exported_c.py \
		tests/test_kernels.py tests/test_notebook_edits.py

notebooks: .venv/installed
	$(BIN)/python tests/refresh_notebooks.py

docs: .venv/installed
	$(BIN)/python tests/refresh_docs.py

benchmark: .venv/installed
	$(BIN)/deltalab bench
	$(BIN)/python tests/benchmark_workbench.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[convert,test]'
	$(BIN)/python -m compileall -q deltalab
	touch $@
