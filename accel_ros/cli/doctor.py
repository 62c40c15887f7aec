"""`accel-ros doctor`"""

from __future__ import annotations

import argparse
import ctypes
import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from accel_ros.backends.driver import unregistered
from accel_ros.cli import firmware
from accel_ros.cli.common import add_json, print_json
from accel_ros.errors import DeviceError
from accel_ros.runtime.devices import devices, matching, select
from accel_ros.workspace import index

# By PCI vendor: the word in its OpenCL devices' vendor name, its device files, and its driver.
GPUS = {
    "0x10de": (
        "nvidia",
        "nvidia[0-9]*",
        "NVIDIA's driver, and a file nvidia.icd that names libnvidia-opencl.so.1",
    ),
    "0x1002": ("advanced micro", "kfd", "rocm-opencl-icd"),
    "0x8086": ("intel", "dri/renderD*", "intel-opencl-icd"),
}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: str  # "ok", "note" for what is optional, or "problem"
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    findings = [*_devices(), *_drivers(), *gpus_without_driver(), *_firmware(), *_ros()]
    if args.json:
        print_json([asdict(finding) for finding in findings])
    else:
        print("\n".join(f"{one.status:8}{one.subject}: {one.detail}" for one in findings))
    return int(any(finding.status == "problem" for finding in findings))


def _devices() -> Iterator[Finding]:
    try:
        yield Finding("default device", "ok", str(select()))
    except DeviceError as error:
        detail = (
            str(error).removesuffix(" Run `accel-ros doctor`.").replace(", or run `accel-ros doctor`", "")
        )
        yield Finding("default device", "problem", detail)
    for device in devices():
        fault = device.missing_tools()
        yield Finding(
            str(device), "note" if fault else "ok", fault or f"{device.type}, driver {device.driver}"
        )


def _drivers() -> Iterator[Finding]:
    """What the OpenCL loader was told to load, and cannot."""
    chosen = os.environ.get("OCL_ICD_VENDORS")
    if chosen:
        detail = f"it hides every driver but {chosen}" + (
            "" if Path(chosen).exists() else ", which does not exist"
        )
        yield Finding(
            "OCL_ICD_VENDORS", "note" if devices() else "problem", f"{detail}. Unset it to see the others."
        )
    for path in sorted(Path(chosen or "/etc/OpenCL/vendors").glob("*.icd")):
        try:
            ctypes.CDLL(path.read_text(errors="replace").strip())
        except (OSError, ValueError) as error:
            yield Finding(str(path), "note", f"{error}. Install that driver again, or remove this file.")
    for selector, library in unregistered().items():
        if not matching(selector):
            yield Finding(
                selector, "note", f"installed, but not registered. To use it, set OCL_ICD_VENDORS={library}"
            )


def gpus_without_driver(
    pci: Path = Path("/sys/bus/pci/devices"), dev: Path = Path("/dev")
) -> Iterator[Finding]:
    for slot in sorted(pci.glob("*")):
        kind, vendor = ((slot / name).read_text().strip() for name in ("class", "vendor"))
        if not kind.startswith("0x03") or vendor not in GPUS:  # 03 is a display controller
            continue
        word, pattern, driver = GPUS[vendor]
        if any(device.type == "gpu" and word in device.vendor.lower() for device in devices()):
            continue
        files = sorted(dev.glob(pattern))
        if not files:
            fix = (
                f"{dev / pattern} is missing. Load its kernel module or, in a container, pass the device in."
            )
        elif not os.access(files[0], os.R_OK | os.W_OK):
            fix = f"this user cannot open {files[0]}. Join its group (render or video), and log in again."
        else:
            fix = f"Install {driver}."
        yield Finding(f"GPU at {slot.name}", "note", f"OpenCL does not list it. {fix}")


def _firmware() -> Iterator[Finding]:
    for one in firmware.survey():
        status = "ok" if one["available"] else "problem" if one["selected"] else "note"
        yield Finding(f"firmware {one['name']}", status, one["reason"] or "can be built")


def _ros() -> Iterator[Finding]:
    standalone = "Source ROS 2's setup.bash, or install accel_ros with its `standalone` extra."
    yield (
        Finding("rclpy", "ok", "found")
        if find_spec("rclpy")
        else Finding("rclpy", "note", f"missing. {standalone}")
    )
    if not find_spec("colcon_core"):
        detail = "not installed for this Python, so `colcon build` may not find our extension."
        yield Finding("colcon", "note", f"{detail} {standalone}")
    elif "accel_ros" not in entry_points(group="colcon_core.task.build").names:
        yield Finding("colcon", "problem", "our extension is not registered. Install accel_ros again.")
    if shutil.which("ros2") and str(index.own_prefix()) not in os.environ.get("AMENT_PREFIX_PATH", "").split(
        ":"
    ):
        yield Finding(
            "ros2 run", "note", f"it cannot find our nodes. Add {index.own_prefix()} to AMENT_PREFIX_PATH."
        )
