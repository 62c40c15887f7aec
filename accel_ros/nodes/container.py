"""Runs several nodes in one process and on one runtime, so that frames stay on the device between them."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from rclpy.exceptions import NameValidationException
from rclpy.parameter import Parameter

from accel_ros import nodes
from accel_ros.declarations import document
from accel_ros.declarations.document import Value
from accel_ros.errors import InputError, suggest
from accel_ros.ros import AcceleratedNode, run


@dataclass(frozen=True)
class Component:
    source: Value
    node_class: type[AcceleratedNode]
    rules: list[str]  # remappings, as on the command line
    parameters: list[tuple[Parameter, Value]]


class Container(AcceleratedNode):
    def __init__(self) -> None:
        super().__init__("container")
        listed = self.parameter("nodes", None, "A YAML list of nodes, or a file that holds one", fixed=True)
        for component in map(read_component, self._entries(listed)):
            self._load(component)
        self.status.values["nodes"] = len(self.members) - 1

    def _load(self, component: Component) -> None:
        rules = [*component.rules, f"__ns:={self.get_namespace()}"]  # the first rule for a name wins
        parameters = [parameter for parameter, _ in component.parameters]
        taken = [member.get_fully_qualified_name() for member in self.members]
        try:
            node = self.load_component(component.node_class, rules, parameters)
        except (InputError, NameValidationException, RuntimeError) as error:
            raise component.source.error(str(error)) from None
        if (name := node.get_fully_qualified_name()) in taken:
            raise component.source.error(f'two nodes are called {name}; give each a "name"')
        unused = node.unused_parameters() if node.active else {}
        for parameter, value in component.parameters:
            if parameter.name in unused:
                self.get_logger().warning(str(value.error(unused[parameter.name])))

    def _entries(self, listed: Any) -> list[Value]:
        keyed = {key: p.value for key, p in self._parameter_overrides.items() if key.startswith("nodes.")}
        if keyed:
            return _regrouped(keyed)
        if not listed:
            raise InputError('the parameter "nodes" is not set; give it a YAML list of nodes, or a file')
        if isinstance(listed, list):
            return [document.parse(str(text), f"nodes[{n}]") for n, text in enumerate(listed)]
        if re.match(r"\s*[-\[{#]|.*(\n|: )", str(listed)):
            root = document.parse(listed, "nodes")
        else:
            root = document.read(Path(str(listed)).expanduser())
        if isinstance(root.data, dict):
            root = root.versioned(1, ["nodes"])["nodes"]
        return root.items()


def _regrouped(keyed: dict[str, Any]) -> list[Value]:
    """A parameter file cannot hold a list of mappings. It gives nodes.NAME.type, and so on."""
    entries: dict[str, dict[str, Any]] = {}
    for key, value in keyed.items():
        name, _, rest = key.removeprefix("nodes.").partition(".")
        field, _, inner = rest.partition(".")
        entry = entries.setdefault(name, {"name": name})
        if inner and not isinstance(entry.setdefault(field, {}), dict):
            raise InputError(f'parameter "{key}": "{field}" is one value, and has no "{inner}"')
        entry[field] = {**entry[field], inner: value} if inner else value
    return [document.wrap(entry, f"nodes.{name}") for name, entry in entries.items()]


def read_component(entry: Value) -> Component:
    fields = entry.fields(["type"], ["name", "namespace", "remappings", "parameters"])
    rules = [f"__node:={fields['name'].text()}"] if "name" in fields else []
    if "namespace" in fields:
        rules.append(f"__ns:=/{fields['namespace'].text().strip('/')}")
    if "remappings" in fields:
        rules += [f"{old}:={new.text()}" for old, new in fields["remappings"].mapping().items()]
    parameters = _parameters(fields["parameters"], "") if "parameters" in fields else []
    return Component(entry, _node_class(fields["type"]), rules, parameters)


def _parameters(tree: Value, prefix: str) -> list[tuple[Parameter, Value]]:
    found = []
    for name, value in tree.mapping().items():
        data = value.plain(switches=True)  # as in a parameter file
        if isinstance(data, dict):
            found += _parameters(value, f"{prefix}{name}.")
            continue
        if isinstance(data, list) and {type(item) for item in data} == {int, float}:
            data = [float(item) for item in data]
        try:
            found.append((Parameter(prefix + name, value=data), value))
        except TypeError:
            raise value.error(f'"{name}" must be one value, or a flat list of one type') from None
    return found


def _node_class(kind: Value) -> type[AcceleratedNode]:
    """One of our own nodes, "package.module:Class", or a module that defines one node."""
    module_name, _, class_name = kind.text().partition(":")
    own = [module.name for module in iter_modules(nodes.__path__) if not module.name.startswith("_")]
    try:
        module = import_module(f"{nodes.__name__}.{module_name}" if module_name in own else module_name)
    except (ImportError, TypeError, ValueError) as error:
        raise kind.error(f'cannot load "{kind.text()}": {error}{suggest(module_name, own)}') from None
    classes = {
        n: c for n, c in vars(module).items() if isinstance(c, type) and issubclass(c, AcceleratedNode)
    }
    if class_name:
        found = [c for n, c in classes.items() if n == class_name]
    else:
        found = [c for c in classes.values() if c.__module__ == module.__name__]
    if len(found) != 1:
        raise kind.error(f'"{kind.text()}" does not name one AcceleratedNode{suggest(class_name, classes)}')
    if found[0].__module__ == f"{nodes.__name__}.container":
        raise kind.error("a container cannot hold another")
    try:
        inspect.signature(found[0]).bind()
    except TypeError as error:
        raise kind.error(f"a container calls {found[0].__name__}() with no arguments: {error}") from None
    return found[0]


def main() -> None:
    run(Container)


if __name__ == "__main__":
    main()
