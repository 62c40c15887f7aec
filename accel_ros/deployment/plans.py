"""Puts plans where the C++ library looks for them, so that a robot needs neither Python nor a compiler."""

from pathlib import Path

from accel_ros.declarations.sealed import seal
from accel_ros.declarations.source import digest
from accel_ros.errors import InputError
from accel_ros.files import reading, write_atomically
from accel_ros.runtime import plan_file

FOLDER = Path("share/accel_ros/plans")


def add(path: Path, prefix: Path) -> None:
    """The copy is named after the request that it answers, and has no paths of this machine's files."""
    with reading(path):
        document = plan_file.verified(path.read_bytes())
        if "executable" not in document:
            raise InputError("it has no binaries; make it with `accel-ros plan`")
        if refusal := document["executable"].get("refusal"):
            raise InputError(refusal)
    members = {key: document[key] for key in ("request", "description", "plan", "executable")}
    write_atomically(prefix / FOLDER / f"{digest(document['request'])[:16]}.plan", seal(members))
