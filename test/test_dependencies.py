"""Holds package.xml and setup.cfg to what the code imports."""

import ast
import re
import sys
from configparser import ConfigParser
from xml.etree import ElementTree

from workspaces import CHECKOUT

# The package that provides a module, where its name is not the module's.
ROSDEP_KEYS = {
    "colcon_core": "python3-colcon-common-extensions",
    "cv2": "python3-opencv",
    "tf2_ros": "tf2_ros_py",
}
WHEELS = {
    "backports": "backports.zstd",
    "compression": "backports.zstd",  # It is in the standard library from Python 3.14.
    "cuda": "cuda-bindings",
    "elftools": "pyelftools",
    "google": "onnx",
    "lzf": "python-neo-lzf",
    "colcon_mixin": "colcon-mixin",
}


def imported():
    names = set()
    for folder in ("accel_ros", "colcon_accel", "launch"):
        for path in (CHECKOUT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    names.add(node.module)
    return {name.partition(".")[0] for name in names} - {
        "accel_ros",
        "colcon_accel",
        *sys.stdlib_module_names,
    }


def rosdep_keys():
    package = ElementTree.parse(CHECKOUT / "package.xml").getroot()
    return {element.text for element in package if element.tag.endswith("depend")}


def wheels():
    setup = ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    lists = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    return set(re.findall(r"^[\w.-]+", "\n".join(lists), re.MULTILINE))


def test_every_module_that_we_import_is_declared():
    declared = rosdep_keys() | wheels()
    providers = ROSDEP_KEYS | WHEELS
    missing = [name for name in imported() if not {providers.get(name, name), f"python3-{name}"} & declared]
    assert not missing


def test_package_xml_does_not_name_pyopencl_which_rosdep_cannot_resolve():
    assert not [key for key in rosdep_keys() if "pyopencl" in key]
