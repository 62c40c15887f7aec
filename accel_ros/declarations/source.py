"""Makes a declared kernel one text, with its defines and headers written in.

So no path or define has to survive a driver's option parser, and one hash covers all that a compiler
reads, wherever the package lies. `#line` directives keep the compiler's messages pointing at the files.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from accel_ros.declarations.manifest import SELF_CONTAINED, KernelDeclaration
from accel_ros.errors import InputError

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
INSTANTIATE = "// instantiate "  # starts a line that names a template's instance for the CUDA compiler

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'\\?"'""", re.DOTALL
)
_INCLUDE = re.compile(r'\s*#\s*include\s*("[^"\0]+"|<[^>\0]+>|\w+)')
_BRANCH = re.compile(r"\s*#\s*(else|elif|endif)\b")
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
_HEADER_OPTIONS = ("-I", "-include", "--include", "-imacros", "-iquote", "-isystem", "-idirafter")


@dataclass(frozen=True)
class Source:
    text: str
    options: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # every file that was read
    absent: tuple[Path, ...] = ()  # where a new header would be found first

    @property
    def digest(self) -> str:
        return digest(self.text, self.options)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def expand(kernel: KernelDeclaration) -> Source:
    for option in kernel.options:
        if kernel.language in SELF_CONTAINED and option.startswith(_HEADER_OPTIONS):
            raise InputError(
                f'{kernel.place}: headers found through the option "{option}" would be neither installed '
                'nor watched for changes; name their folder under "include"'
            )
    expansion = _Expansion(kernel)
    expansion.lines += [f"#define {name} {value}" for name, value in kernel.defines]
    expansion.add(kernel.file, ())
    if not kernel.entry.isidentifier():
        expansion.lines.append(INSTANTIATE + kernel.entry)
    return Source(
        "\n".join([*expansion.lines, ""]), kernel.options, tuple(expansion.files), tuple(expansion.absent)
    )


class _Expansion:
    def __init__(self, kernel: KernelDeclaration) -> None:
        self.kernel = kernel
        self.lines: list[str] = []
        self.files: dict[Path, str] = {}
        self.absent: list[Path] = []
        self.size = 0

    def add(self, path: Path, parents: tuple[Path, ...]) -> None:
        # A guard would empty a header that includes itself. Other languages' compilers read the real
        # files, so there one copy of each header is enough for the hash.
        already_there = parents if self.kernel.language in SELF_CONTAINED else self.files
        if path in already_there:
            return
        text = self._read(path, len(parents))
        name = json.dumps(str(path.relative_to(self.kernel.root)), ensure_ascii=False)
        if self.kernel.language != "halide":
            # Comments become spaces, so a directive inside one is none, and lines and columns stay.
            text = _COMMENT_OR_STRING.sub(_blank_comment, text)
        lines = text.split("\n")
        has_pragma_once = any(map(_ONCE.match, lines))
        if has_pragma_once:
            guard = f"ACCEL_ROS_ONCE_{digest(name)[:16]}"
            self.lines += [f"#ifndef {guard}", f"#define {guard}"]
        self.lines.append(f"#line 1 {name}")
        for number, line in enumerate(lines, 1):
            if header := self._header(line, path, number):
                self.add(header, (*parents, path))
            else:
                self.lines.append("" if _ONCE.match(line) else line)
            if (header or _BRANCH.match(line)) and not line.endswith("\\"):  # a skipped branch skips #line
                self.lines.append(f"#line {number + 1} {name}")
        if has_pragma_once:
            self.lines.append("#endif")

    def _read(self, path: Path, depth: int) -> str:
        if path not in self.files:
            try:
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    self.files[path] = file.read(MAX_BYTES + 1)
            except OSError as error:
                raise InputError(f"{self.kernel.place}: cannot read {path}: {error.strerror}") from None
        if "\0" in self.files[path]:  # a driver would stop reading there
            raise InputError(f"{path}: not UTF-8 text; save the file as UTF-8")
        self.size += len(self.files[path]) + 100
        if self.size > MAX_BYTES or depth > MAX_DEPTH:
            limit = f"{MAX_BYTES >> 20} MiB and {MAX_DEPTH} levels"
            raise InputError(f"{self.kernel.file}: with its headers, it is past the limit of {limit}")
        return self.files[path]

    def _header(self, line: str, parent: Path, number: int) -> Path | None:
        """The file that `line` includes. One that is not found is left for the compiler to judge."""
        if not (directive := _INCLUDE.match(line)):
            return None
        spelling = dict(self.kernel.defines).get(directive[1], directive[1])
        folders = self.kernel.include
        if not spelling.startswith("<"):
            folders = (parent.parent, *folders)
        for folder in folders:
            path = Path(os.path.normpath(folder / spelling.strip('"<>')))
            if not os.path.isfile(path):  # noqa: PTH113 (never raises)
                self.absent.append(path)
            elif path.is_relative_to(self.kernel.root):
                return path
            else:
                raise InputError(
                    f"{parent}:{number}: {path} is outside the package, so it cannot be installed"
                )
        return None


def _blank_comment(found: re.Match[str]) -> str:
    if not found[0].startswith("/"):
        return found[0]
    if found[0].startswith("//") and "\n" not in found[0]:
        return ""
    # A comment of several lines may lie inside a macro, which must go on after it.
    start = found.string.rfind("\n", 0, found.start()) + 1
    is_directive = found.string[start : found.start()].lstrip().startswith("#")
    in_macro = is_directive or found.string[:start].endswith("\\\n")
    return re.sub(r"[^\n]", " ", found[0]).replace("\n", "\\\n" if in_macro else "\n")
