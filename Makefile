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
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

# PoCL links each kernel that it compiles.
DEMO_PACKAGES := python3-venv gcc binutils libc6-dev
CPP_PACKAGES := g++ cmake clang-format-14 libasan8 libtsan2 libubsan1 libssl-dev nlohmann-json3-dev \
	ocl-icd-opencl-dev opencl-clhpp-headers
BACKEND_PACKAGES := oclgrind clang-15 lld-15 llvm-15 libclc-15 llvm-spirv-15 spirv-tools rocm-device-libs \
	intel-opencl-icd
# A driver's *-opencl-icd package would add its device to every program on the machine, and so to every test.
# libpocl2 is PoCL without that registration. Mesa has no such package, so we install only what it links.
DEBIAN_PYTHON := python3-pyopencl libpocl2 python3-opencv python3-yaml python3-hypothesis python3-pytest \
	python3-pytest-timeout
DEBIAN_COLCON := python3-colcon-ros python3-colcon-bash python3-colcon-output python3-colcon-recursive-crawl \
	python3-wheel
MESA_LIBRARIES := libdrm-amdgpu1 libdrm-nouveau2 libdrm-radeon1 libelf1 libsensors5
TEST_PACKAGES := git iproute2 $(CPP_PACKAGES) $(BACKEND_PACKAGES) $(DEBIAN_PYTHON) $(DEBIAN_COLCON) \
	$(MESA_LIBRARIES)
SAMPLE := test/platforms/test_sample.py test/runtime/test_runtime.py
ARM64_TOOLS := qemu-user mmdebstrap

# $(call apt,PACKAGES) installs those that are missing.
define apt
	@command -v dpkg-query >/dev/null || { echo "No apt here. Make sure that you have: $(1)"; exit 0; }; \
	missing=$$(for name in $(1); do \
		dpkg-query -W -f '$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; }
endef

.PHONY: demo test lint soak test-debian test-rusticl test-vendors test-arm64
.PHONY: demo-packages test-packages arm64-packages
.DELETE_ON_ERROR:

demo: $(VENV)/.standalone
	$(VENV)/bin/python demo/run.py $(if $(IMAGE),--image "$(IMAGE)")

# Set-up, the linters and the short runs each use about one core, so two run at a time.
# The main run has one worker more than CI has cores, because the node tests often wait for DDS.
test:
	$(MAKE) --no-print-directory --jobs 2 --output-sync test-debian test-rusticl lint
	$(VENV)/bin/pytest -n 3 --dist worksteal

lint: test-packages $(VENV)/.dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	git ls-files '*.cpp' '*.hpp' ':!accel_ros' ':!test/fixtures' | xargs -r clang-format-14 --dry-run -Werror
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

soak: $(VENV)/.dev
	$(VENV)/bin/python test/soak.py --minutes $(MINUTES)

test-debian: .venv-debian/.done
	PATH="$(CURDIR)/.venv-debian/bin:$$PATH" OCL_ICD_VENDORS=libpocl.so.2 \
	python -m pytest -q test/platforms/test_debian.py test/runtime

test-rusticl: test-packages $(VENV)/.dev .venv-mesa/.done
	OCL_ICD_VENDORS="$$(find "$(CURDIR)/.venv-mesa" -name libRusticlOpenCL.so.1)" \
	RUSTICL_ENABLE=llvmpipe LP_CL=1 ACCEL_ROS_TEST_PLATFORM=rusticl \
	$(VENV)/bin/pytest -q -m "not pocl and not vendors" $(SAMPLE)

test-arm64: .venv-arm64/.done
	ACCEL_ROS_TEST_PLATFORM=aarch64 "$(CURDIR)/.venv-arm64/bin/python" -m pytest -q --timeout 1800 $(SAMPLE)

# Intel's CPU runtime and FPGA emulator take about 1 GB each, and need different versions of one library.
test-vendors: test-packages $(VENV)/.dev .venv-intel/.done .venv-fpga/.done test-arm64
	$(VENV)/bin/pip install -q huggingface_hub safetensors torch==2.13.0 transformers pillow
	OCL_ICD_VENDORS="$(CURDIR)/.venv-intel/lib/libintelocl.so" \
	ACCEL_ROS_TEST_FPGA_EMULATOR="$(CURDIR)/.venv-fpga/lib/libintelocl_emu.so" \
	$(VENV)/bin/pytest -m vendors

demo-packages:
	$(call apt,$(DEMO_PACKAGES))

test-packages: demo-packages
	$(call apt,$(TEST_PACKAGES))

arm64-packages: test-packages
	$(call apt,$(ARM64_TOOLS))

INSTALLED := setup.cfg setup.py $(wildcard launch/* libexec/*)

$(VENV)/bin/pip: | demo-packages
	$(PYTHON) -m venv $(VENV)

$(VENV)/.standalone: $(INSTALLED) | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q -e ".[$(WHEELS)]"
	touch $@

# uv installs these 170 wheels in a fraction of pip's time.
$(VENV)/.dev: $(INSTALLED) | $(VENV)/bin/pip
	$(VENV)/bin/pip install -q 'uv>=0.13'
	$(VENV)/bin/uv pip install -q --system-certs --python $(VENV) --reinstall-package accel_ros \
		-e ".[$(WHEELS),checks]"
	touch $@

# This follows docs/install.md. It waits for the other environment, since both write accel_ros.egg-info.
.venv-debian/.done: $(INSTALLED) | test-packages $(VENV)/.dev
	/usr/bin/python3 -m venv --system-site-packages $(@D)
	$(@D)/bin/pip install -q --no-build-isolation --no-compile -e ".[rclpy]"
	touch $@

.venv-mesa/.done: | test-packages
	mkdir -p $(@D)
	cd $(@D) && apt-get download -qq mesa-opencl-icd && dpkg --extract *.deb . && rm *.deb
	touch $@

.venv-arm64/.done: test/platforms/arm64.sh | arm64-packages
	test/platforms/arm64.sh $(@D) $(DEBIAN_PYTHON)
	touch $@

.venv-intel/.done: RUNTIME := intel-opencl-rt intel-cmplr-lib-rt
.venv-fpga/.done: RUNTIME := intel-opencl-fpga-emu-rt==2025.0.5 intel-opencl-rt==2025.0.5 intel-cmplr-lib-rt==2025.0.5
.venv-%/.done:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q $(RUNTIME)
	touch $@
