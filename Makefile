PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PARALLEL ?= --numprocesses auto --maxprocesses 8 --dist loadgroup
SITE_PACKAGES := -c 'import site; print(site.getsitepackages()[0])'

.PHONY: env demo test test-unit test-slow test-all test-lowest oldest-ray test-oldest-ray lint docs results site golden peers bench gpu-check

# Only this target, `peers`, `oldest-ray` and `test-lowest` need a network.
env: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "oplbench needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip setuptools
	$(PIP) --no-build-isolation --editable '.[cluster,dev]'
	@# For mypy and editors, which cannot follow an editable install.
	mkdir -p .typing && ln -sfn .. .typing/oplbench
	touch $@

# The benchmark's peers are never dependencies. Their environment borrows the rest from ours.
peers: .peers/installed

.peers/installed: benchmarks/peers/requirements.txt | .venv/installed
	$(BIN)/python -m venv --clear --without-pip .peers
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$(.peers/bin/python $(SITE_PACKAGES))/borrowed.pth"
	.peers/bin/python -m pip install --quiet --no-deps --ignore-requires-python --requirement $<
	touch $@

bench: env peers
	@.peers/bin/python -m benchmarks.peers $(BENCH_FLAGS)

# It needs neither Ray nor the peers, so GPU_PYTHON may be any Python with oplbench and pytest.
# REHEARSE=1 rehearses it, with the tests on a pretend device.
GPU_PYTHON ?= $(BIN)/python
GPU_TESTS := tests/harness/test_devices.py tests/harness/test_cuda.py \
	tests/algorithms/test_packs.py tests/algorithms/test_training_state.py \
	tests/algorithms/test_every_method.py \
	--deselect tests/algorithms/test_every_method.py::test_every_learner_beats_the_logger
GPU_BENCH := -m benchmarks.peers --only yeast-linear yeast-mlp $(BENCH_FLAGS)

gpu-check:
ifdef REHEARSE
	$(GPU_PYTHON) -m pytest $(GPU_TESTS) -m 'not gpu' -k 'device or masked' $(PYTEST_FLAGS)
	$(GPU_PYTHON) $(GPU_BENCH)
else
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no CUDA device; REHEARSE=1 rehearses the check without one")'
	$(GPU_PYTHON) -m pytest $(GPU_TESTS) -m gpu $(PYTEST_FLAGS)
	$(GPU_PYTHON) $(GPU_BENCH) --gpu
endif

demo: env
	$(BIN)/oplbench run quickstart

test: env
	$(BIN)/pytest $(PARALLEL) -m 'not slow' $(PYTEST_FLAGS)

test-unit: env
	$(BIN)/pytest $(PARALLEL) -m 'not slow and not integration' $(PYTEST_FLAGS)

test-slow: env
	$(BIN)/pytest $(PARALLEL) -m slow $(PYTEST_FLAGS)

test-all: env
	$(BIN)/pytest $(PARALLEL) --forbid-skips $(PYTEST_FLAGS)

# Each floor in pyproject.toml is pinned, so one that cannot be installed with the rest fails.
test-lowest: env
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .lowest
	sed -n 's/^    "\([A-Za-z0-9._-]*\)[^>]*>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .lowest/floors.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .lowest/bin/python \
		--constraint .lowest/floors.txt --editable '.[cluster,dev]'
	.lowest/bin/pytest $(PARALLEL) -m 'not slow' $(PYTEST_FLAGS)

# Ray alone at its floor, in a folder that the tests put before the environment's own Ray.
oldest-ray: .oldest-ray/installed

.oldest-ray/installed: pyproject.toml | .venv/installed
	rm -rf .oldest-ray
	$(BIN)/python -m pip install --quiet --no-deps --target .oldest-ray \
		"ray==$$(sed -n 's/^    "ray\[tune\]>=\([^,]*\),.*/\1/p' pyproject.toml)"
	touch $@

test-oldest-ray: env oldest-ray
	PYTHONPATH="$(CURDIR)/.oldest-ray" $(BIN)/pytest -m 'ray or ray_internals' $(PYTEST_FLAGS)

docs: env
	$(BIN)/python docs/generate

results: env
	$(BIN)/python -m benchmarks.results $(RESULTS_FLAGS)

site: env
	$(BIN)/mkdocs build

golden: env
	$(BIN)/python tests/golden.py

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
