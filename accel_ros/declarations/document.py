"""Reads the YAML that users write, keeping each value's place for error messages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from accel_ros.errors import InputError, suggest
from accel_ros.files import reading

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted after aliases are expanded
_LONG = 1 << 14  # characters

# YAML 1.2's plain scalars. PyYAML follows 1.1, where 1e-3 is text, 010 is 8 and `no` is false.
_INTEGER = re.compile(r"[-+]?[0-9]{1,64}|0x[0-9a-fA-F]{1,64}")
FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# One that indents a line or follows punctuation. To YAML it is a letter.
_NO_BREAK_SPACE = re.compile(r"""^([^#"'\n]*[-:,])? *\xa0""", re.MULTILINE)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class Value:
    """One value of a document. `data` is a scalar, a list of values or a dict of them."""

    data: Any
    place: str  # "file:line"
    label: str = ""  # what the value belongs to, such as 'kernel "vadd"'
    key: str = ""
    spelling: str | None = None  # a scalar as it was typed
    bare: bool = False  # typed with no quotes

    def error(self, message: str) -> InputError:
        return InputError(": ".join(filter(None, (self.place, self.label, message))))

    def about(self, label: str) -> Value:
        """The same value, with `label` in its errors and in those of the values inside it."""
        if label == self.label:
            return self
        return replace(self, label=label)

    def mapping(self) -> dict[str, Value]:
        self._expect(isinstance(self.data, dict), "a mapping of keys to values")
        return {key: value.about(self.label) for key, value in self.data.items()}

    def fields(self, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, Value]:
        """A mapping with known keys. An optional key that has no value counts as absent."""
        found = self.mapping()
        for key, value in found.items():
            if key not in required and key not in optional:
                if key.partition(":")[0] in (*required, *optional):
                    raise value.error(f'unknown key "{key}"; put a space after the colon')
                raise value.error(f'unknown key "{key}"{suggest(key, [*required, *optional])}')
        for key in required:
            if key not in found:
                raise self.error(f'the key "{key}" is missing')
        return {key: value for key, value in found.items() if key in required or value.data is not None}

    def versioned(
        self, newest: int, required: Collection[str] = (), optional: Collection[str] = ()
    ) -> dict[str, Value]:
        """The fields of a whole file. Its format is checked first: a later one may have other keys."""
        version = self.mapping().get("format")
        if version is not None and not 1 <= version.integer() <= newest:
            advice = "upgrade accel_ros" if version.integer() > newest else f"write `format: {newest}`"
            raise version.error(f"this release cannot read format {version.data}; {advice}")
        return self.fields(["format", *required], optional)

    def items(self) -> list[Value]:
        self._expect(isinstance(self.data, list), "a list")
        return [replace(item, label=self.label, key=self.key) for item in self.data]

    def one_or_more(self) -> list[Value]:
        return self.items() if isinstance(self.data, list) else [self]

    def text(self) -> str:
        self._expect(self.spelling is not None and self.data is not None, "text")
        return str(self.spelling)

    def choice(self, choices: Collection[str]) -> str:
        if self.text() not in choices:
            raise self.error(f'unknown {self.key or "value"} "{self.text()}"{suggest(self.text(), choices)}')
        return self.text()

    def number(self) -> float:
        self._expect(type(self.data) in (int, float), "a number")
        return float(self.data)

    def integer(self) -> int:
        self._expect(type(self.data) in (int, float) and float(self.data).is_integer(), "a whole number")
        return int(self.data)

    def boolean(self) -> bool:
        switch = _SWITCHES.get(str(self.data).lower(), self.data)
        self._expect(isinstance(switch, bool), "true or false")
        return bool(switch)

    def plain(self, switches: bool = False) -> Any:
        """The value as ordinary lists, dicts and scalars. With `switches`, a bare yes or off is a boolean."""
        if isinstance(self.data, dict):
            return {key: value.plain(switches) for key, value in self.data.items()}
        if isinstance(self.data, list):
            return [item.plain(switches) for item in self.data]
        return _SWITCHES.get(str(self.data).lower(), self.data) if switches and self.bare else self.data

    def _expect(self, holds: bool, kind: str) -> None:
        if not holds:
            kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
            found = kinds.get(type(self.data), f'"{str(self.spelling)[:80]}"')
            if isinstance(self.data, str) and FLOAT.fullmatch(self.data):
                found += ", which its quotes make text"
            subject = f'"{self.key}"' if self.key else "this"
            raise self.error(f"{subject} must be {kind}, but is {found}")


def read(path: Path) -> Value:
    return parse(read_text(path), str(path))


def read_text(path: Path) -> str:
    """A small text file, in UTF-8 or (as Windows may save it) UTF-16."""
    with reading(path), path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def parse(text: str, name: str) -> Value:
    if "\xa0" in text and (pasted := _NO_BREAK_SPACE.search(text)):
        line = text.count("\n", 0, pasted.end()) + 1
        raise InputError(f"{name}:{line}: a no-break space, as web pages have; type a plain space instead")
    # PyYAML's own parser has the better messages, but takes ten seconds for a mebibyte.
    loader = yaml.BaseLoader if len(text) < _LONG else yaml.CBaseLoader
    try:
        return _Reader(name, yaml.parse(text, loader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        advice = "; indent with spaces" if "'\\t'" in problem else ""
        raise InputError(f"{name}:{line}: not valid YAML: {problem}{advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}: not valid YAML: it holds a control character") from None


def wrap(data: Any, place: str = "", key: str = "") -> Value:
    """Python data as a document, so that arguments get the same checks as files."""
    if hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, dict):
        return Value({str(k): wrap(v, place, str(k)) for k, v in data.items()}, place, key=key)
    if isinstance(data, list | tuple):
        return Value([wrap(item, place, key) for item in data], place, key=key)
    return Value(data, place, key=key, spelling=str(data))


@dataclass(frozen=True)
class _Anchored:
    """A value that an alias may repeat, with what each repetition adds towards the limits."""

    value: Value
    count: int
    levels: int


@dataclass
class _Reader:
    """Builds values straight from the parser's events, so that a limit ends the reading at once."""

    name: str
    events: Iterator[Any]
    count: int = 0
    deepest: int = 0  # within the value that is being read
    anchors: dict[str, _Anchored] = field(default_factory=dict)

    def document(self) -> Value:
        next(self.events)  # the start of the stream
        if isinstance(next(self.events), yaml.StreamEndEvent):
            raise InputError(f"{self.name}:1: the file is empty")
        root = self._value(next(self.events), 0)
        next(self.events)  # the end of the document
        after = next(self.events)
        if not isinstance(after, yaml.StreamEndEvent):
            raise InputError(f"{self._place(after)}: not valid YAML: expected a single document, not another")
        return root

    def _value(self, event: Any, depth: int, key: Value | None = None) -> Value:
        """The value that starts with `event`. That of a key has the key's place."""
        place = key.place if key else self._place(event)
        name = key.text() if key else ""
        if isinstance(event, yaml.AliasEvent):
            return replace(self._repeated(event, depth), place=place, key=name)
        count_before = self.count
        deepest_before = self.deepest
        self.deepest = 0
        self._add(1, depth, place)
        if isinstance(event, yaml.ScalarEvent):
            bare = not event.style
            value = Value(_scalar(event.value) if bare else event.value, place, "", name, event.value, bare)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Value([self._value(item, depth + 1) for item in self._until_end()], place, key=name)
        else:
            value = Value(self._mapping(depth + 1), place, key=name)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, self.count - count_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _mapping(self, depth: int) -> dict[str, Value]:
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for event in self._until_end():
            key = self._value(event, depth)
            value = self._value(next(self.events), depth, key)
            if value.key == "<<":
                for base in value.one_or_more():
                    merged = base.mapping() | merged
            elif value.key in own:
                raise key.error(f'duplicate key "{value.key}" (first at {own[value.key].place})')
            else:
                own[value.key] = value
        return merged | own

    def _repeated(self, alias: Any, depth: int) -> Value:
        place = self._place(alias)
        if alias.anchor not in self.anchors:
            raise InputError(
                f"{place}: not valid YAML: the alias *{alias.anchor} is undefined, "
                "or is inside its own anchor and so nested deeper than any limit"
            )
        anchored = self.anchors[alias.anchor]
        self._add(anchored.count, depth + anchored.levels, place)
        return anchored.value

    def _add(self, count: int, depth: int, place: str) -> None:
        self.count += count
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise InputError(f"{place}: nested deeper than the limit of {MAX_DEPTH} levels")
        if self.count > MAX_VALUES:
            raise InputError(f"{place}: more than the limit of {MAX_VALUES} values")

    def _until_end(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self.events)

    def _place(self, event: Any) -> str:
        return f"{self.name}:{event.start_mark.line + 1}"


def _scalar(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text, 16 if text.startswith("0x") else 10)
    if FLOAT.fullmatch(text):
        return float(text)
    if text.lower() in (".inf", "+.inf", "-.inf", ".nan", "+.nan", "-.nan"):
        return float(text.replace(".", ""))
    return _WORDS.get(text.lower(), text)
