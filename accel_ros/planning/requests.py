"""Answers the C++ library, which runs `accel-ros plan --request JSON -o FILE`.

    The request                                        The answer, besides `request` and `warnings`
    firmware                                           devices (its selectors), files
    kernel, device                                     program, entry, origin
    pipeline                                           description, files
    pipeline, device, inputs, cameras, options         description, files, plan, executable

`device` is a fingerprint. `pipeline` is `package/name`, a component's name, or "sha256:" and the checksum of
the text in `file`. `options` has only those that differ from the file's. So equal work has equal requests,
and that is how a stored plan is found. `files` has the states of all that a cached answer depends on.
"""

import hashlib
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accel_ros.builder import stamp
from accel_ros.declarations.source import expand
from accel_ros.errors import DeviceError, InputError, suggest
from accel_ros.files import cache_folder
from accel_ros.formats.results import kind_of
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.tools import options, prebuild
from accel_ros.planning import camera_info, stand_ins
from accel_ros.planning.camera_info import Info
from accel_ros.planning.executable import executable, program_json
from accel_ros.runtime import Runtime, plan_file
from accel_ros.runtime.devices import Device, devices
from accel_ros.runtime.plan import Launch, Plan
from accel_ros.workspace import index

Json = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """What is to be planned: a pipeline, or one of the components that stand in for image_proc."""

    name: str  # as a request has it
    pipeline: Pipeline | None
    checksum: str = ""  # of the pipeline's text, by which the library notices an edit

    @classmethod
    def named(cls, name: str) -> "Subject":
        if name.startswith(stand_ins.PREFIX):
            return cls(name, None)
        pipeline = Pipeline.load(name)
        is_file = Path(name).is_file()
        file = Path(name) if is_file else index.pipeline(name).file
        checksum = hashlib.sha256(file.read_bytes()).hexdigest()
        return cls(f"sha256:{checksum}" if is_file else name, pipeline, checksum)

    @property
    def options(self) -> Json:
        return options.values(self.pipeline) if self.pipeline else stand_ins.defaults(self.name)


def answer(request: Json) -> Json:
    with _warnings() as warnings:
        if "firmware" in request:
            members = _firmware(request["firmware"])
        elif "kernel" in request:
            members = _kernel(request["kernel"], _device(request["device"]))
        else:
            subject = Subject.named(request.get("file") or request["pipeline"])
            if subject.name != request["pipeline"]:
                raise InputError(f"{request['file']} has changed since it was loaded; load it again")
            members = {"description": _description(subject), "files": _states(subject.pipeline, None)}
            if "inputs" in request:
                formats = prebuild.formats("+".join(request["inputs"]), len(request["inputs"]))
                runtime = Runtime(_device(request["device"]))
                members = planned(subject, formats, request["cameras"], request["options"], runtime)
    return {"request": request, **members, "warnings": warnings}


def planned(
    subject: Subject,
    formats: Sequence[Format],
    infos: Sequence[Info | None],
    changes: Mapping[str, Any],
    runtime: Runtime,
) -> Json:
    """The members of a plan's file. `infos` has a CameraInfo or None for each input."""
    pipeline = subject.pipeline and options.changed(subject.pipeline, changes)
    if pipeline is None:
        plan, info = stand_ins.plan(subject.name, changes, formats[0], infos[0], runtime)
        runnable = executable(plan, runtime, {None: runtime})
        output_infos = dict.fromkeys(plan.outputs, info) if info else {}
    else:
        cameras = {}
        for name, given in zip(pipeline.inputs, infos, strict=True):
            if camera := camera_info.calibration(given, needed=name in pipeline.camera_inputs):
                cameras[name] = camera
        compiled = pipeline.compile(runtime, cameras)
        plan = compiled.plan(*formats)
        runnable = executable(plan, runtime, compiled.runtimes)
        images = {name: port for name, port in plan.outputs.items() if port.format.encoding and any(infos)}
        output_infos = {name: camera_info.of_image(port.camera, port.format) for name, port in images.items()}
    written = subject.options
    request = {
        "pipeline": subject.name,
        "device": runtime.device.fingerprint,
        "inputs": list(map(str, formats)),
        "cameras": infos,
        "options": {name: value for name, value in changes.items() if value != written[name]},
    }
    return {
        "request": request,
        "description": _description(subject),
        "files": _states(pipeline, plan),
        "plan": plan_file.to_json(plan, runtime.device),
        "executable": runnable | {"camera_info": output_infos},
    }


def _firmware(name: str) -> Json:
    known = index.firmware()
    if name not in known:
        raise DeviceError(f'the selected firmware "{name}" is not installed{suggest(name, known)}')
    return {"devices": known[name].devices, "files": stamp.states([known[name].path])}


def _kernel(name: str, device: Device) -> Json:
    kernel = Runtime(device).kernel(name)
    return {
        "entry": kernel.entry.name,
        "origin": kernel.origin,
        "program": program_json(kernel.program),
    }


def _device(fingerprint: str) -> Device:
    for device in devices():
        if device.fingerprint == fingerprint:
            return device
    found = ", ".join(map(str, devices())) or "none"
    raise DeviceError(
        f"Python does not see the device that the C++ program uses; it finds {found}. Run `accel-ros doctor`."
    )


def _description(subject: Subject) -> Json:
    pipeline = subject.pipeline
    inputs = pipeline.input_types if pipeline else {"image": "image"}
    outputs = pipeline.kinds if pipeline else {"output": "image"}
    calibrated = pipeline.camera_inputs if pipeline else ()
    return {
        "inputs": [
            {"name": name, "kind": kind, "needs_camera": name in calibrated} for name, kind in inputs.items()
        ],
        "outputs": [
            {"name": name, "kind": kind, "message": kind_of(kind).type} for name, kind in outputs.items()
        ],
        "names_outputs": pipeline is not None and pipeline.names_outputs,
        "options": subject.options,
        "checksum": subject.checksum,
    }


def _states(pipeline: Pipeline | None, plan: Plan | None) -> dict[str, list[int]]:
    """Of the pipeline's files, its kernels' sources, the stored tunings, and the code that planned."""
    files = [cache_folder() / "tuning"]
    packages = {"accel_ros"}
    nodes = pipeline.graph.nodes if pipeline else ()
    for node in nodes:
        files.append(Path(node.origin.place.rpartition(":")[0]))
        files += [value for value in node.options.values() if isinstance(value, Path)]
        packages.add(node.stage.function.__module__.partition(".")[0])
    commands = [command for step in plan.steps for command in step.commands] if plan else []
    for name in {command.kernel for command in commands if isinstance(command, Launch) and command.kernel}:
        for kernel in (index.kernel(name), *index.implementations(name)):
            files.append(Path(kernel.place.rpartition(":")[0]))
            files += [file for variant in kernel.variants for file in expand(variant).files]
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and (file := getattr(module, "__file__", None)):
            files.append(Path(file))
    return stamp.states(file.absolute() for file in files)


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """What is logged inside. The library repeats it to its own caller."""
    messages: list[str] = []

    class Keep(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    handler = Keep(logging.WARNING)
    logging.getLogger().addHandler(handler)
    try:
        yield messages
    finally:
        logging.getLogger().removeHandler(handler)
