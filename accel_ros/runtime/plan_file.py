"""A plan as one JSON document, which mirrors the classes in plan.py.

The first line holds the format version, and the SHA-256 of every byte after that line. Tables and packed
values are in base64. A step on the host keeps its name but not its function, so no reader can run it.
`accel-ros plan` adds the members with which the C++ library runs it: see accel_ros/planning.
"""

from __future__ import annotations

import hashlib
import json
from base64 import b64decode, b64encode
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.declarations.sealed import FORMAT, seal
from accel_ros.errors import InputError
from accel_ros.files import reading, write_atomically
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.runtime.devices import Device
from accel_ros.runtime.plan import Buffer, Command, Fill, HostCall, Launch, Local, Notes, Plan, Port, Step


def write(plan: Plan, device: Device, path: Path) -> None:
    write_atomically(path, seal({"plan": to_json(plan, device)}))


def to_json(plan: Plan, device: Device) -> dict[str, Any]:
    """`device` is the one that the plan was made for."""
    return {
        "device": {"name": str(device), "fingerprint": device.fingerprint, "limits": asdict(device.limits)},
        "inputs": [{"name": name, **_port_json(port)} for name, port in plan.inputs.items()],
        "outputs": [{"name": name, **_port_json(port)} for name, port in plan.outputs.items()],
        "steps": [_step_json(step) for step in plan.steps],
        "edges": plan.edges,
        "buffers": [_buffer_json(buffer) for buffer in plan.buffers],
    }


def read(path: Path) -> Plan:
    with reading(path):
        body = verified(path.read_bytes())["plan"]
        try:
            return Plan(
                buffers=tuple(map(_buffer, body["buffers"])),
                inputs={port["name"]: _port(port) for port in body["inputs"]},
                outputs={port["name"]: _port(port) for port in body["outputs"]},
                steps=tuple(map(_step, body["steps"])),
                edges=tuple(map(tuple, body["edges"])),
            )
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"the plan is malformed ({error!r}); make it again with `accel-ros plan`"
            ) from None


def is_plan(path: Path) -> bool:
    """Whether a file is meant as a plan, and not as a pipeline."""
    with reading(path), path.open("rb") as file:
        start = file.read(200)
    return start.startswith(b"{") and b'"sha256"' in start


def verified(data: bytes) -> Any:
    again = "make it again with `accel-ros plan`"
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the plan is damaged: it is not JSON ({error}); {again}") from None
    if not isinstance(document, dict) or not {"format", "sha256", "plan"} <= document.keys():
        raise InputError("it is not a plan; `accel-ros plan` makes one")
    if document["format"] != FORMAT:
        raise InputError(
            f"the plan has format {document['format']}, and this accel_ros reads {FORMAT}; {again}"
        )
    if hashlib.sha256(data.partition(b"\n")[2]).hexdigest() != document["sha256"]:
        raise InputError(f"the plan is damaged: its checksum does not match; {again}")
    return document


def _buffer_json(buffer: Buffer) -> dict[str, Any]:
    table = None if buffer.table is None else b64encode(buffer.table.tobytes()).decode()
    return {"nbytes": buffer.nbytes, "device": buffer.device, "table": table}


def _buffer(data: Any) -> Buffer:
    table = None if data["table"] is None else np.frombuffer(b64decode(data["table"]), np.uint8)
    return Buffer(data["nbytes"], table, data["device"])


def _port_json(port: Port) -> dict[str, Any]:
    return {
        "kind": port.kind,
        "shape": port.format.shape,
        "type": _type_json(port.format.dtype),
        "encoding": port.format.encoding,
        "buffer": port.buffer,
        "count": port.count,
        "camera": port.camera and asdict(port.camera),
        "frame": port.frame,
        "details": dict(port.details),
    }


def _port(data: Any) -> Port:
    camera = None
    if data["camera"] is not None:
        camera = Calibration(**{key: _frozen(value) for key, value in data["camera"].items()})
    format = Format(tuple(data["shape"]), _type(data["type"]), data["encoding"])
    return Port(data["kind"], format, data["buffer"], data["count"], camera, data["frame"], data["details"])


def _type_json(dtype: np.dtype) -> Any:
    """NumPy's name for a number. A point or another record has its size and its fields."""
    if dtype.fields is None:
        return dtype.name
    fields = [
        {"name": name, "offset": offset, "type": field.base.name, "shape": field.shape}
        for name, (field, offset, *_) in dtype.fields.items()
    ]
    return {"size": dtype.itemsize, "fields": fields}


def _type(data: Any) -> np.dtype:
    if isinstance(data, str):
        return np.dtype(data)
    fields = {field["name"]: field for field in data["fields"]}
    formats = [(field["type"], tuple(field["shape"])) for field in fields.values()]
    offsets = [field["offset"] for field in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": data["size"]})


def _step_json(step: Step) -> dict[str, Any]:
    host = None
    if step.host is not None:
        host = {
            "inputs": [*map(_port_json, step.host.inputs)],
            "outputs": [*map(_port_json, step.host.outputs)],
        }
    return {
        "stages": step.stages,
        "device": step.device,
        "commands": [command_json(command) for command in step.commands],
        "source": step.source,
        "generic": [command_json(launch) for launch in step.generic],
        "host": host,
        "notes": asdict(step.notes),
    }


def _step(data: Any) -> Step:
    def refuse(*arrays: Any) -> None:
        raise InputError(f"{'+'.join(data['stages'])} needs Python, so it cannot run from a plan file")

    host = None
    if data["host"] is not None:
        host = HostCall(
            refuse, tuple(map(_port, data["host"]["inputs"])), tuple(map(_port, data["host"]["outputs"]))
        )
    return Step(
        stages=tuple(data["stages"]),
        notes=Notes(**{key: _frozen(value) for key, value in data["notes"].items()}),
        commands=tuple(
            Fill(**each["fill"]) if "fill" in each else _launch(each) for each in data["commands"]
        ),
        source=data["source"],
        generic=tuple(map(_launch, data["generic"])),
        host=host,
        device=data["device"],
    )


def command_json(command: Command) -> dict[str, Any]:
    if isinstance(command, Fill):
        return {"fill": asdict(command)}
    return {"launch": asdict(command) | {"arguments": [*map(_argument_json, command.arguments)]}}


def _launch(data: Any) -> Launch:
    fields = {key: _frozen(value) for key, value in data["launch"].items()}
    fields["arguments"] = tuple(map(_argument, fields["arguments"]))
    return Launch(**fields)


def _argument_json(argument: int | bytes | Local) -> dict[str, Any]:
    if isinstance(argument, int):
        return {"buffer": argument}
    if isinstance(argument, Local):
        return {"local": argument.nbytes}
    return {"value": b64encode(argument).decode()}


def _argument(data: Any) -> int | bytes | Local:
    if "buffer" in data:
        return int(data["buffer"])
    if "local" in data:
        return Local(data["local"])
    return b64decode(data["value"])


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
