"""`accel-ros new`"""

import argparse
import keyword
import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from accel_ros.errors import InputError

TEMPLATE = Path(__file__).parents[1] / "template"
CPP_TEMPLATE = TEMPLATE.with_name("template_cpp")
# The keywords that would make plausible names, and the namespaces and targets that the package uses.
_CPP_WORDS = (
    "auto", "class", "default", "export", "friend", "main", "namespace", "new", "operator", "private",
    "public", "register", "switch", "template", "test", "union", "virtual", "std", "rclcpp", "accel_ros",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "package", metavar="PACKAGE", help="its name, or a path that ends in it: src/my_package"
    )
    parser.add_argument("--cpp", action="store_true", help="write a C++ component, and not a Python node")


def run(args: argparse.Namespace) -> None:
    folder = Path(args.package)
    name = folder.name
    if not re.fullmatch(r"[a-z](_?[a-z0-9]){1,60}", name):
        raise InputError(
            f'"{name}" is not a ROS package name: use two or more lower-case letters and digits, '
            "with single underscores between them, and begin with a letter"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists")
    if args.cpp and name in _CPP_WORDS:
        raise InputError(f'"{name}" cannot be the name of a C++ namespace; choose another')
    if not args.cpp and _is_taken(name):
        raise InputError(f'"{name}" cannot be the name of a new Python package here; choose another')
    template = CPP_TEMPLATE if args.cpp else TEMPLATE
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:  # so that no half is left
        for source in template.rglob("*.in"):
            path = Path(
                scratch, name, str(source.relative_to(template).with_suffix("")).replace("PACKAGE", name)
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source.read_text().replace("PACKAGE", name))
        Path(scratch, name).replace(folder)
    print(f"Wrote {folder}. From the root of the workspace:\n")
    print(
        f"  colcon build\n  source install/setup.bash\n  colcon test\n  ros2 launch {name} invert.launch.py"
    )


def _is_taken(name: str) -> bool:
    """By Python, by a module that the new one would hide, or by one of the package's own folders."""
    own = (path.name for path in TEMPLATE.iterdir())
    if keyword.iskeyword(name) or name in (*sys.stdlib_module_names, "setup", *own):
        return True
    spec = find_spec(name)
    return spec is not None and spec.origin is not None
