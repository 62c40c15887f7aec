"""Reads a C++ kernel's signature from its Vitis object file, which is a zip archive with a kernel.xml."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from accel_ros.declarations.signature import SCALAR_BY_CODE, Argument, Entry, Layout

# By XRT's numbers. A stream joins two kernels, and its host passes it as a null pointer.
_SPACES = {"0": "private", "1": "global", "2": "constant", "3": "local", "4": "global"}


def signature(path: Path, name: str) -> Entry | None:
    """None if the file does not describe the kernel, in which case the driver is asked when it loads."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.namelist() if Path(member).name == "kernel.xml"]
            trees = [ElementTree.fromstring(archive.read(member)) for member in members]
    except (zipfile.BadZipFile, ElementTree.ParseError):
        return None
    for kernel in (kernel for tree in trees for kernel in tree.iter("kernel")):
        if kernel.get("name") == name:
            # A pipe has no id.
            numbered = {int(one.attrib["id"]): one for one in kernel.iter("arg") if one.get("id")}
            return Entry(name, tuple(_argument(numbered[number].attrib) for number in sorted(numbered)))
    return None


def _argument(attributes: dict[str, str]) -> Argument:
    type = attributes["type"].replace("unsigned ", "u").replace("long long", "long")
    argument = Argument(attributes["name"], type, _SPACES[attributes["addressQualifier"]])
    layout = None
    if fixed_width := re.fullmatch(r"(u|i)(?:i?nt)(8|16|32|64)_t", argument.element_type):
        layout = Layout.built_in(SCALAR_BY_CODE[f"{fixed_width[1]}{int(fixed_width[2]) // 8}"])
    elif argument.space == "private" and not argument.element:
        layout = Layout("struct", int(attributes["hostSize"], 0))
    return Argument(argument.name, type, argument.space, layout)
