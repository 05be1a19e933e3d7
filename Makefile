PYTHON ?= python3
# NumPy 1.23 has wheels for Python 3.10 and 3.11 only.
OLD_PYTHON ?= $(PYTHON)
PYTEST = -m pytest -q -n auto
# Test processes share the cores, so their threads must not spin.
TEST_ENV = OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint test-old-numpy test-avx2 benchmark

demo: .venv-demo/ready
	.venv-demo/bin/python examples/train_mobilenet.py $(ARGS)

test: lint
	$(TEST_ENV) .venv/bin/python $(PYTEST)

lint: .venv/ready
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-old-numpy: .venv-old/ready
	$(TEST_ENV) .venv-old/bin/python $(PYTEST)

test-avx2: .venv/ready
	REMX_MAX_ISA=AVX2 $(TEST_ENV) .venv/bin/python $(PYTEST) tests/backends tests/compiler

benchmark: .venv/ready
	.venv/bin/python -m benchmarks $(ARGS)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --upgrade numpy --editable '.[test,lint]'
	touch $@

.venv-old/ready: pyproject.toml
	$(OLD_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'numpy==1.23.*' --editable '.[test]'
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[demo]'
	touch $@
