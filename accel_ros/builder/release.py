"""A setuptools plug-in for packages that are built without our colcon extension, as released ones are.

setuptools imports this for every project, so it imports nothing itself until it has seen our export.
"""

import os
import sys
from pathlib import Path
from typing import Any

HANDLED = "ACCEL_ROS_COLCON"  # set by our colcon extension, which does all this itself


def attach(distribution: Any) -> None:
    manifest = Path("package.xml")
    if HANDLED in os.environ or not manifest.is_file() or b"<accel_ros" not in manifest.read_bytes():
        return
    root = manifest.resolve().parent
    run_commands = distribution.run_commands
    under_colcon = "prefix_override" in os.environ.get("PYTHONPATH", "")

    def run_with_kernels() -> None:  # only by now has setup.cfg been read
        if distribution.get_name().replace("-", "_") == "accel_ros":
            run_commands()
        elif under_colcon and {"install", "develop"} & set(distribution.commands):
            run_commands()
            _build(root)
        else:
            distribution.data_files = [*(distribution.data_files or []), *_data_files(root)]
            run_commands()

    distribution.run_commands = run_with_kernels


def _data_files(root: Path) -> list[tuple[str, list[str]]]:
    from accel_ros.errors import InputError
    from accel_ros.workspace.package import Package

    try:
        package = Package.at(root)
        contents = {Path("package.xml"): root / "package.xml", **package.contents()}
    except InputError as error:
        sys.exit(f"error: {error}")
    return [(f"share/{package.name}/{to.parent}", [os.path.relpath(path)]) for to, path in contents.items()]


def _build(root: Path) -> None:
    """This colcon started before accel_ros was built. It has pointed `sys.prefix` at the install folder."""
    import subprocess

    if subprocess.run([sys.executable, "-m", "accel_ros.builder", root, sys.prefix]).returncode:
        sys.exit(1)
