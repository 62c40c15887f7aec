"""Finds a model's faults when its pipeline loads, although no frame has yet told the input's format."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.graph import Graph
from accel_ros.pipeline.language.trace import Cameras, trace

# There is one for each number of channels that a model may take, in bytes and in floats.
ENCODINGS = ("rgb8", "mono8", "rgba8", "8UC2", "32FC3", "32FC1", "32FC4", "32FC2")
SIZES = ((640, 480), (672, 512))


def rehearse(graph: Graph) -> None:
    """Raises a fault that a `network`, or a stage after it, would have with images of any size and kind."""
    ops = [node.stage.name for node in graph.nodes]
    if "network" not in ops or list(graph.input_types.values()) != ["image"]:
        return
    before = replace(graph, nodes=graph.nodes[: ops.index("network")], outputs=())
    faults = []
    for encoding in ENCODINGS:
        first, second = (Format.image(width, height, encoding) for width, height in SIZES)
        fault = _fault(graph, first)
        if not fault:
            return
        if not _fault(before, first):
            if fault != _fault(graph, second):
                return
            faults.append(fault)
    if faults:
        raise InputError(faults[0])


def fault_with(graph: Graph, formats: Sequence[Format], cameras: Cameras | Calibration | None) -> str:
    """The error that inputs of these made-up formats would meet, or an empty text."""
    try:
        with _stages_silent():
            trace(graph, formats, cameras)
    except InputError as error:
        return str(error)
    return ""


def _fault(graph: Graph, format: Format) -> str:
    camera = Calibration(format.width, format.height, k=(500, 0, 320, 0, 500, 240, 0, 0, 1))
    return fault_with(graph, [format], camera)


@contextmanager
def _stages_silent() -> Iterator[None]:
    """A stage's doubt about a made-up input would mislead. Other threads' stages still log."""
    thread = threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("accel_ros.stages.")]
    for name in names:
        logging.getLogger(name).addFilter(is_from_another_thread)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_from_another_thread)
