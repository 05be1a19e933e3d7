PYTHON ?= python3
# NumPy 1.23 has wheels for Python 3.10 and 3.11 only.
OLD_PYTHON ?= $(PYTHON)
# Each Python needs an environment of its own: make test PYTHON=python3.13 VENV=.venv-3.13
VENV ?= .venv
PYTEST = -m pytest -q -n auto
# Test processes share the cores, so their threads must not spin.
TEST_ENV = OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint test-newest test-old-numpy fuzz test-configurations test-windows test-arm compile-arm check-wheels test-ecosystem benchmark

demo: .venv-demo/ready
	.venv-demo/bin/python examples/train_mobilenet.py $(ARGS)

test: lint
	$(TEST_ENV) $(VENV)/bin/python $(PYTEST)

lint: $(VENV)/ready
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m scripts.stubs.verify
	$(VENV)/bin/lint-imports

# What depends most on the versions of Python and NumPy, and what needs ONNX.
VERSION_TESTS = tests/cli tests/data tests/docs tests/formats tests/ndarray tests/np_api \
	tests/onnx_exchange tests/ops

test-newest: $(VENV)/ready
	$(TEST_ENV) $(VENV)/bin/python $(PYTEST) $(VERSION_TESTS)

test-old-numpy: .venv-old/ready
	$(TEST_ENV) .venv-old/bin/python $(PYTEST) $(TESTS)

# Too long for CI. ONEDNN is a prefix that holds another oneDNN 3.x, such as conda-forge's:
#     micromamba create -p PREFIX -c conda-forge onednn
# Its libstdc++ is loaded first, since NumPy would bring in the system's older one.
KERNEL_TESTS = tests/backends tests/compiler tests/precision tests/runtime tests/ops/test_acceleration.py
OTHER_ONEDNN = REMX_ONEDNN_LIBRARY=$(ONEDNN)/lib/libdnnl.so.3 \
	LD_PRELOAD=$(wildcard $(ONEDNN)/lib/libstdc++.so.6)

test-configurations: $(VENV)/ready .venv-without-onednn-cpu-gomp/ready .venv-without-llvmlite/ready
	$(if $(ONEDNN),,$(error set ONEDNN to the prefix of another oneDNN 3.x))
	$(OTHER_ONEDNN) $(VENV)/bin/python -m benchmarks.onednn_headers $(ONEDNN)/include
	$(OTHER_ONEDNN) $(TEST_ENV) $(VENV)/bin/python $(PYTEST) $(KERNEL_TESTS)
	REMX_MAX_ISA=AVX2 $(TEST_ENV) $(VENV)/bin/python $(PYTEST) $(KERNEL_TESTS)
	$(TEST_ENV) .venv-without-onednn-cpu-gomp/bin/python $(PYTEST) $(KERNEL_TESTS)
	$(TEST_ENV) .venv-without-llvmlite/bin/python $(PYTEST) $(KERNEL_TESTS)

# Too long for CI. docs/platforms.md says what these need. NUMPY= takes the newest.
NUMPY ?= 1.23
PLATFORM_TESTS ?= tests/backends tests/compiler tests/core tests/data tests/formats tests/precision/test_narrow_kernels.py
PROGRAMS ?= 2000

test-windows test-arm: test-%: $(VENV)/ready
	$(TEST_ENV) $(VENV)/bin/python -m scripts.platforms --numpy=$(NUMPY) $* -m pytest -q $(PLATFORM_TESTS)
	$(VENV)/bin/python -m scripts.platforms --numpy=$(NUMPY) $* -m fuzzing --seed 1 --programs $(PROGRAMS) --per-graph 30

compile-arm: $(VENV)/ready
	$(VENV)/bin/python -m scripts.cross_compile

check-wheels: $(VENV)/ready
	$(VENV)/bin/python -m scripts.platforms resolve

# Too long for CI. docs/ecosystem.md says what PROJECTS takes.
PROJECTS ?= gluonts

test-ecosystem: $(VENV)/ready
	$(TEST_ENV) $(VENV)/bin/python -m benchmarks.ecosystem.suites $(PROJECTS) $(ARGS)

fuzz: $(VENV)/ready
	$(VENV)/bin/python -m fuzzing --seed 1 --programs 3000 --per-graph 30 --seconds 60 $(ARGS)

benchmark: $(VENV)/ready
	$(VENV)/bin/python -m benchmarks $(ARGS)

$(VENV)/ready: pyproject.toml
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
