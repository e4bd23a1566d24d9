PYTHON ?= python3
# The tested version. For another build, such as a CPU-only one: make demo TORCH="torch --index-url ..."
TORCH ?= torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint gpu

demo: .venv/core
	$(BIN)/accelerate launch --num_processes 1 --num_machines 1 --mixed_precision no --dynamo_backend no \
		train.py --output_dir runs/demo --overwrite
	$(BIN)/thmm classify --model runs/demo thmm/example/patent.md

test: .venv/test
	$(BIN)/pytest -n 2 --dist loadfile

gpu: .venv/test
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/pytest tests/test_gpu.py
	$(BIN)/python benchmarks/speed.py --rows gpu

# The root's files belong to the package only once it is installed, so that is where mypy reads them.
lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --no-compile --target build/typed .
	cp train.py build/typed
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache thmm train.py

.venv/core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test: .venv/core
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
