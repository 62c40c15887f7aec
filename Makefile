# `make demo` and `make test` each set up all that they need on a bare Debian machine.

PYTHON ?= python3
MINUTES ?= 20
ROS := jazzy
# Each release has an environment of its own, because their wheels cannot be mixed.
ifeq ($(ROS),jazzy)
VENV := .venv
WHEELS := standalone
else ifeq ($(ROS),kilted)
VENV := .venv-kilted
WHEELS := kilted
else
$(error ROS must be jazzy or kilted)
endif
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of interpreters
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

# PoCL links each kernel that it compiles.
DEMO_PACKAGES := python3-venv gcc binutils libc6-dev
TEST_PACKAGES := $(DEMO_PACKAGES) g++ cmake git iproute2 libssl-dev ocl-icd-opencl-dev opencl-clhpp-headers \
	oclgrind clang-15 lld-15 llvm-15 libclc-15 llvm-spirv-15 spirv-tools rocm-device-libs intel-opencl-icd

# $(call apt,PACKAGES) installs those that are missing.
define apt
	@command -v dpkg-query >/dev/null || { echo "No apt here. Make sure that you have: $(1)"; exit 0; }; \
	missing=$$(for name in $(1); do \
		dpkg-query -W -f '$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; }
endef

.PHONY: demo test lint soak test-vendors demo-packages test-packages
.NOTPARALLEL:

demo: demo-packages $(VENV)/.standalone
	$(VENV)/bin/python demo/run.py $(if $(IMAGE),--image "$(IMAGE)")

# One worker more than CI has cores, because the node tests often wait for DDS.
test: lint
	$(VENV)/bin/pytest -n 3 --dist worksteal

lint: test-packages $(VENV)/.dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

soak: demo-packages $(VENV)/.dev
	$(VENV)/bin/python test/soak.py --minutes $(MINUTES)

# Intel's CPU runtime and FPGA emulator take about 1 GB each, and need different versions of one library.
test-vendors: test-packages $(VENV)/.dev .venv-intel/.done .venv-fpga/.done
	$(VENV)/bin/pip install -q huggingface_hub safetensors
	OCL_ICD_VENDORS="$(CURDIR)/.venv-intel/lib/libintelocl.so" \
	ACCEL_ROS_TEST_FPGA_EMULATOR="$(CURDIR)/.venv-fpga/lib/libintelocl_emu.so" \
	$(VENV)/bin/pytest -m vendors

demo-packages:
	$(call apt,$(DEMO_PACKAGES))

test-packages:
	$(call apt,$(TEST_PACKAGES))

$(VENV)/.standalone: EXTRAS := $(WHEELS)
$(VENV)/.dev: EXTRAS := $(WHEELS),checks
$(VENV)/.standalone $(VENV)/.dev: setup.cfg setup.py $(wildcard launch/* libexec/*)
	[ -x $(VENV)/bin/pip ] || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q --disable-pip-version-check -e ".[$(EXTRAS)]"
	touch $@

.venv-intel/.done: RUNTIME := intel-opencl-rt intel-cmplr-lib-rt
.venv-fpga/.done: RUNTIME := intel-opencl-fpga-emu-rt==2025.0.5 intel-opencl-rt==2025.0.5 intel-cmplr-lib-rt==2025.0.5
.venv-%/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check $(RUNTIME)
	touch $@
