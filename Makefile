PYTHON ?= python3
# NumPy 1.23 has wheels for Python 3.10 and 3.11 only.
OLD_PYTHON ?= $(PYTHON)
PYTEST = -m pytest -q -n auto
# Test processes share the cores, so their threads must not spin.
TEST_ENV = OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint test-old-numpy test-avx2 fuzz test-configurations benchmark

demo: .venv-demo/ready
	.venv-demo/bin/python examples/train_mobilenet.py $(ARGS)

test: lint
	$(TEST_ENV) .venv/bin/python $(PYTEST)

lint: .venv/ready
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/python -m scripts.stubs.verify
	.venv/bin/lint-imports

test-old-numpy: .venv-old/ready
	$(TEST_ENV) .venv-old/bin/python $(PYTEST)

test-avx2: .venv/ready
	REMX_MAX_ISA=AVX2 $(TEST_ENV) .venv/bin/python $(PYTEST) tests/backends tests/compiler

# Too long for CI. ONEDNN is a prefix that holds another oneDNN 3.x, such as conda-forge's:
#     micromamba create -p PREFIX -c conda-forge onednn
# Its libstdc++ is loaded first, since NumPy would bring in the system's older one.
KERNEL_TESTS = tests/backends tests/compiler tests/precision tests/runtime tests/ops/test_acceleration.py
OTHER_ONEDNN = REMX_ONEDNN_LIBRARY=$(ONEDNN)/lib/libdnnl.so.3 \
	LD_PRELOAD=$(wildcard $(ONEDNN)/lib/libstdc++.so.6)

test-configurations: .venv/ready .venv-without-onednn-cpu-gomp/ready .venv-without-llvmlite/ready
	$(if $(ONEDNN),,$(error set ONEDNN to the prefix of another oneDNN 3.x))
	$(OTHER_ONEDNN) .venv/bin/python -m benchmarks.onednn_headers $(ONEDNN)/include
	$(OTHER_ONEDNN) $(TEST_ENV) .venv/bin/python $(PYTEST) $(KERNEL_TESTS)
	REMX_MAX_ISA=AVX2 $(TEST_ENV) .venv/bin/python $(PYTEST) $(KERNEL_TESTS)
	$(TEST_ENV) .venv-without-onednn-cpu-gomp/bin/python $(PYTEST) $(KERNEL_TESTS)
	$(TEST_ENV) .venv-without-llvmlite/bin/python $(PYTEST) $(KERNEL_TESTS)

fuzz: .venv/ready
	.venv/bin/python -m fuzzing --seed 1 --programs 3000 --per-graph 30 --seconds 60 $(ARGS)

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

.venv-without-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[test]'
	$(@D)/bin/python -m pip uninstall --quiet --yes $*
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[demo]'
	touch $@
