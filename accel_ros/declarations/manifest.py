"""accel.yaml: the kernels and pipelines that a package declares."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from accel_ros.declarations import cases, document
from accel_ros.declarations.document import Value
from accel_ros.declarations.fields import NAME, Pairs, Paths, line, matching, name, one_or_more, words

FORMAT = 1
KERNEL_KEYS = ("entry", "include", "defines", "options", "firmware", "implements", "only", "check")
OVERRIDE_KEYS = ("file", "defines", "options", "skip", "targets", "settings")
# Any other file is OpenCL C.
LANGUAGES = {".cu": "cuda", ".py": "halide", ".c": "c++", ".cc": "c++", ".cpp": "c++"}
SELF_CONTAINED = ("opencl", "cuda")  # their compilers get one text, with the headers and defines written in
_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
MACRO = rf"{_IDENTIFIER}(\([A-Za-z0-9_, .]*\))?"
_CUDA_FUNCTION = rf"{_IDENTIFIER}(::{_IDENTIFIER})*(<[\w:<>,*. -]*>)?"  # such as filters::blur<float, 3>


@dataclass(frozen=True)
class Override:
    """What a kernel does differently for one firmware, or for every firmware of one backend."""

    firmware: str
    file: Path | None = None
    defines: Pairs = ()
    options: tuple[str, ...] = ()
    skip: bool = False
    targets: tuple[str, ...] = ()
    settings: Pairs = ()


@dataclass(frozen=True)
class KernelDeclaration:
    name: str  # "package/name"
    place: str  # "file:line"
    root: Path  # the package's folder, which no path leaves
    file: Path
    entry: str
    include: tuple[Path, ...] = ()
    defines: Pairs = ()
    options: tuple[str, ...] = ()
    overrides: tuple[Override, ...] = ()
    implements: str | None = None
    only: tuple[str, ...] = ()
    checks: tuple[cases.Case, ...] = field(default=(), compare=False)
    # The rest is set by `for_firmware`.
    skip: bool = False
    targets: tuple[str, ...] = ()
    settings: Pairs = ()

    @property
    def language(self) -> str:
        return LANGUAGES.get(self.file.suffix, "opencl")

    @property
    def variants(self) -> list[KernelDeclaration]:
        """Itself, and itself under each override."""
        return [self, *map(self.overridden, self.overrides)]

    def for_firmware(self, firmware: str, backend: str) -> KernelDeclaration:
        """The declaration with the backend's overrides applied, and then the firmware's."""
        kernel = replace(self, skip=bool(self.only) and not {firmware, backend} & set(self.only))
        overrides = {override.firmware: override for override in self.overrides}
        for key in dict.fromkeys((backend, firmware)):
            if key in overrides:
                kernel = kernel.overridden(overrides[key])
        return kernel

    def overridden(self, override: Override) -> KernelDeclaration:
        return replace(
            self,
            file=override.file or self.file,
            defines=tuple(dict(self.defines + override.defines).items()),
            options=self.options + override.options,
            skip=self.skip or override.skip,
            targets=override.targets or self.targets,
            settings=self.settings + override.settings,
        )


@dataclass(frozen=True)
class PipelineDeclaration:
    name: str  # "package/name"
    place: str
    file: Path
    encodings: tuple[str, ...]

    @property
    def content(self) -> tuple[str, ...]:
        """All that the package says of it."""
        return (document.read_text(self.file), *self.encodings)

    def named_files(self, root: Path) -> list[Path]:
        """The package's files that the pipeline's stages name, such as a network's weights."""
        values = [document.read(self.file)]
        found = []
        for value in values:
            if isinstance(value.data, dict):
                values += value.mapping().values()
            elif isinstance(value.data, list):
                values += value.items()
            elif isinstance(value.data, str):
                found.append(Path(os.path.normpath(self.file.parent / value.data)))
        return [path for path in found if path.is_relative_to(root) and os.path.isfile(path)]  # noqa: PTH113


@dataclass(frozen=True)
class Manifest:
    path: Path
    root: Path
    kernels: tuple[KernelDeclaration, ...]
    pipelines: tuple[PipelineDeclaration, ...]


def read(path: Path, package: str, root: Path) -> Manifest:
    fields = document.read(path).versioned(FORMAT, optional=("kernels", "pipelines"))
    paths = Paths(path.parent, root)
    kernels = tuple(_kernel(item, package, paths) for item in _items(fields, "kernels"))
    pipelines = tuple(_pipeline(item, package, paths) for item in _items(fields, "pipelines"))
    return Manifest(path, root, kernels, pipelines)


def _items(fields: dict[str, Value], key: str) -> list[Value]:
    return fields[key].items() if key in fields else []


def _named(item: Value, kind: str, optional: Collection[str]) -> dict[str, Value]:
    if "name" in item.mapping():
        item = item.about(f'{kind} "{name(item.mapping()["name"])}"')
    return item.fields(("name", "file"), optional)


def _kernel(item: Value, package: str, paths: Paths) -> KernelDeclaration:
    fields = _named(item, "kernel", KERNEL_KEYS)
    implements = fields.get("implements")
    if implements and not words(fields, "only"):
        raise implements.error('"implements" needs "only": the firmware for which this version is meant')
    overrides = fields["firmware"].mapping() if "firmware" in fields else {}
    file = paths.file(fields["file"])
    function = _CUDA_FUNCTION if LANGUAGES.get(file.suffix) == "cuda" else _IDENTIFIER
    return KernelDeclaration(
        name=f"{package}/{fields['name'].text()}",
        place=item.place,
        root=paths.root,
        file=file,
        entry=matching(fields.get("entry", fields["name"]), function, 'a C function name; set "entry"'),
        include=tuple(map(paths.inside, one_or_more(fields, "include"))),
        defines=_defines(fields),
        options=words(fields, "options"),
        overrides=tuple(_override(firmware, value, paths) for firmware, value in overrides.items()),
        implements=matching(implements, f"{NAME}/{NAME}", '"package/name"') if implements else None,
        only=words(fields, "only"),
        checks=cases.parse(fields["check"]) if "check" in fields else (),
    )


def _override(firmware: str, value: Value, paths: Paths) -> Override:
    fields = value.fields(optional=OVERRIDE_KEYS)
    return Override(
        firmware=firmware,
        file=paths.file(fields["file"]) if "file" in fields else None,
        defines=_defines(fields),
        options=words(fields, "options"),
        skip="skip" in fields and fields["skip"].boolean(),
        targets=words(fields, "targets"),
        settings=paths.settings(fields.get("settings")),
    )


def _defines(fields: dict[str, Value]) -> Pairs:
    """Numbers stay as they were typed, so 0x10 and 1e-3f reach the compiler. No value means 1, as for -D."""
    if "defines" not in fields:
        return ()
    found = []
    for key, value in fields["defines"].mapping().items():
        if not re.fullmatch(MACRO, key):
            raise value.error(f'"{key}" is not a macro name')
        found.append((key, switch_text(value.data) or line(value)))
    return tuple(found)


def switch_text(value: object) -> str | None:
    """The text of a macro that is only switched on or off. None for any other value."""
    if value is None or value is True:
        return "1"
    return "0" if value is False else None


def _pipeline(item: Value, package: str, paths: Paths) -> PipelineDeclaration:
    fields = _named(item, "pipeline", ("encodings",))
    encodings = tuple(map(line, one_or_more(fields, "encodings"))) or ("rgb8",)
    file = paths.file(fields["file"])
    return PipelineDeclaration(f"{package}/{fields['name'].text()}", item.place, file, encodings)
