"""firmware.yaml: one accelerator target, and which one a workspace has selected."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from accel_ros.declarations import document
from accel_ros.declarations.fields import Pairs, Paths, line, name, one_or_more, words
from accel_ros.files import replacing

FORMAT = 1
KEYS = (
    *("description", "devices", "targets", "options", "settings", "sdk", "environment", "timeout"),
    *("schedule", "local_memory", "files", "toolchain", "program"),
)
DEPLOYED = Path("acceleration/firmware")  # under the workspace, as REP-2008 has it
SELECTED = DEPLOYED / "select"  # a link to its sibling


@dataclass(frozen=True)
class Limits:
    """All that a pipeline's generated code depends on, so that it can be made with no device at hand."""

    schedule: str = "gpu"  # or "cpu"
    local_memory: int = 32768  # bytes
    extensions: bool = False  # whether the compiler takes clang's vectors of any length
    avx512: bool = False  # else those vectors take two registers, and cross-lane shuffles are dear


@dataclass(frozen=True)
class Firmware:
    name: str
    path: Path  # of the description
    backend: str
    description: str = ""
    devices: tuple[str, ...] = ()  # selectors of the devices that it serves
    targets: tuple[str, ...] = ()  # architectures or modes, in the backend's words
    options: tuple[str, ...] = ()
    settings: Pairs = ()
    sdk: str = ""
    environment: Pairs = ()
    timeout: int = 600  # seconds for one kernel
    limits: tuple[Limits, ...] = (Limits(),)  # one for each kind of device that it serves
    files: tuple[Path, ...] = ()  # board files and folders
    toolchain: Path | None = None  # for CMake
    program: tuple[str, ...] = ()  # the command that programs the board, run in the description's folder

    def contents(self) -> list[Path]:
        """The description and every file that it names."""
        folder = self.path.parent
        named = [*(folder / word for word in self.program), *(Path(value) for _, value in self.settings)]
        found = [self.path, *filter(None, [self.toolchain]), *self.files]
        found += [path for path in named if path.is_relative_to(folder)]
        found += [inner for path in self.files for inner in sorted(path.rglob("*"))]
        return [path for path in dict.fromkeys(found) if os.path.isfile(path)]  # noqa: PTH113 (never raises)

    def environ(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base` with the SDK's `bin` on PATH and the firmware's variables set."""
        known = {**base, "FIRMWARE": str(self.path.parent)}

        def filled(text: str) -> str:
            return re.sub(r"\$\{(\w+)\}", lambda found: known.get(found[1], ""), text)

        result = dict(base)
        if sdk := filled(self.sdk):
            known["SDK"] = str(self.path.parent / sdk)
            known["PATH"] = result["PATH"] = f"{known['SDK']}/bin:{base.get('PATH', os.defpath)}"
        return result | {key: filled(value) for key, value in self.environment}


def read(path: Path) -> Firmware:
    fields = document.read(path).versioned(FORMAT, ("name", "backend"), KEYS)
    paths = Paths(path.parent, path.parent)
    if name(fields["name"]) == SELECTED.name:
        raise fields["name"].error(
            f'"{SELECTED.name}" is the link to the selected firmware; use another name'
        )

    items = partial(one_or_more, fields)

    def positive(key: str, default: int) -> int:
        if key in fields and not 0 < fields[key].integer() < 1 << 31:
            raise fields[key].error(f'"{key}" must be above 0 and below 2^31')
        return fields[key].integer() if key in fields else default

    for item in items("files"):
        if not os.path.exists(paths.inside(item)):  # noqa: PTH110 (never raises)
            raise item.error(f"there is no file or folder {paths.inside(item)}")
    variables = fields["environment"].mapping() if "environment" in fields else {}
    for key, value in variables.items():
        if not key.isidentifier():
            raise value.error(f'"{key}" is not the name of an environment variable')
    schedules = [item.choice(("cpu", "gpu")) for item in items("schedule")] or [Limits.schedule]
    return Firmware(
        name=name(fields["name"]),
        path=path,
        backend=name(fields["backend"]),
        description=fields["description"].text() if "description" in fields else "",
        devices=tuple(map(line, items("devices"))),
        targets=tuple(map(name, items("targets"))),
        options=words(fields, "options"),
        settings=paths.settings(fields.get("settings")),
        sdk=line(fields["sdk"]) if "sdk" in fields else "",
        environment=tuple((key, line(value)) for key, value in variables.items()),
        timeout=positive("timeout", Firmware.timeout),
        limits=tuple(
            Limits(schedule, positive("local_memory", Limits.local_memory)) for schedule in schedules
        ),
        files=tuple(map(paths.inside, items("files"))),
        toolchain=paths.file(fields["toolchain"]) if "toolchain" in fields else None,
        program=tuple(map(line, items("program"))),
    )


def selected_in(workspace: Path) -> str | None:
    try:
        return (workspace / SELECTED).readlink().name
    except OSError:
        return None


def deploy(firmware: Firmware, workspace: Path) -> None:
    """Makes `acceleration/firmware/NAME` the firmware's folder, unless a real folder is there."""
    link = workspace / DEPLOYED / firmware.name
    folder = firmware.path.parent
    link.parent.mkdir(parents=True, exist_ok=True)
    (link.parent.parent / "COLCON_IGNORE").touch()  # or colcon would follow the link into a package
    if link != folder and (link.is_symlink() or not link.exists()):
        _link(link, os.path.relpath(folder, link.parent) if folder.is_relative_to(workspace) else str(folder))


def select(firmware: Firmware, workspace: Path) -> None:
    deploy(firmware, workspace)
    _link(workspace / SELECTED, firmware.name)


def _link(link: Path, target: str) -> None:
    with replacing(link) as fresh:
        fresh.symlink_to(target)
