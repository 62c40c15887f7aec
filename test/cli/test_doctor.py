import json
import re
from dataclasses import replace

import pytest
from scratch_packages import accel
from workspaces import CHECKOUT, write

from accel_ros.cli.doctor import software, trial
from accel_ros.cli.doctor.hardware import examine, gpus_without_driver


def doctor(status, **env):
    """Each finding's status and detail, by subject."""
    findings = json.loads(accel("doctor", "--json", status=status, env=env).stdout)
    return {finding["subject"]: (finding["status"], finding["detail"]) for finding in findings}


def test_a_working_device_has_run_a_kernel_and_humble_gets_one_sentence(cpu, tmp_path):
    humble = write(tmp_path, {"rclpy/__init__.py": ""})  # Humble's rclpy has no event_handler module.
    found = doctor(1, PYTHONPATH=str(humble))
    assert found.pop("rclpy") == ("problem", "accel_ros needs ROS 2 Jazzy or later, and this one is older.")
    assert found[str(cpu.device)] == ("ok", f"cpu, driver {cpu.device.driver}; compiled and ran a kernel")
    assert {status for status, _ in found.values()} <= {"ok", "note"}


def test_this_ros_and_colcon_are_fine():
    found = {finding.subject: finding.status for finding in (*software.ros(), *software.colcon())}
    assert (found["rclpy"], found["colcon-core"]) == ("ok", "ok")


def test_an_old_library_is_named_before_anything_imports_it(tmp_path):
    old = {"pyopencl-2021.2.13.dist-info/METADATA": "Version: 2021.2.13", "pyopencl.py": "raise ImportError"}
    found = doctor(1, PYTHONPATH=str(write(tmp_path, old)))
    assert found["pyopencl"] == ("problem", "2021.2.13 is too old. Install 2022.3.1 or later.")


def test_the_oldest_versions_are_those_of_setup_cfg():
    bounds = re.findall(r"(\S+)>=(\S+)", (CHECKOUT / "setup.cfg").read_text())
    assert software.OLDEST.items() <= set(bounds)


def test_a_device_whose_compiler_fails_is_a_problem(cpu, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dglobal=nowhere")
    finding = examine(cpu.device)
    assert finding.status == "problem"
    assert finding.detail.startswith("a small kernel failed") and "nowhere" in finding.detail


@pytest.mark.parametrize(
    ("start_up", "limit", "cause"),
    [
        ("import os; os.abort()", 120, "the driver crashed on a small kernel (Aborted)"),
        ("import time; time.sleep(99)", 1, "a small kernel did not compile and run within 1 s"),
    ],
)
def test_the_doctor_outlives_a_driver_that_crashes_or_hangs(
    cpu, monkeypatch, tmp_path, start_up, limit, cause
):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path, {"pyopencl.py": start_up})))
    monkeypatch.setattr(trial, "TIME_LIMIT", limit)
    assert examine(cpu.device).detail == cause


def test_a_device_that_is_left_out_comes_with_the_reason(cpu):
    finding = examine(replace(cpu.device, unfit="it has only OpenCL C 1.1"))
    assert (finding.status, finding.detail) == (
        "note",
        "left out of `auto` and `local`: it has only OpenCL C 1.1",
    )


def test_a_gpu_that_opencl_does_not_list_gets_its_fix(tmp_path):
    slots = {
        "03:00.0/class": "0x030000",
        "03:00.0/vendor": "0x1002",
        "04:00.0/class": "0x020000",
        "04:00.0/vendor": "0x8086",
    }
    pci = write(tmp_path / "pci", slots)
    (finding,) = gpus_without_driver(pci, tmp_path)
    assert "kfd is missing" in finding.detail
    (tmp_path / "kfd").touch()
    (finding,) = gpus_without_driver(pci, tmp_path)
    assert (finding.subject, finding.detail) == (
        "GPU at 03:00.0",
        "OpenCL does not list it. Install rocm-opencl-icd.",
    )
