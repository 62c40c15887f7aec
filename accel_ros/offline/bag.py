"""Copies a bag, running a pipeline on its topics of images or clouds."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats import bags, compressed, messages, results
from accel_ros.formats.cloud_message import points_of
from accel_ros.formats.images import HostArray
from accel_ros.formats.results import CLOUD, COMPRESSED, IMAGE, TENSOR, Result
from accel_ros.geometry.camera import Calibration
from accel_ros.offline.bag_pairing import BagEntry, Groups, RecordedInfos
from accel_ros.offline.bag_topics import TopicMap, info_topic, topic_maps
from accel_ros.offline.job import OfflineJob, listed, progress, staged

log = logging.getLogger(__name__)

_DECODERS = {
    IMAGE: lambda message: HostArray(messages.pixels(message), message.encoding),
    COMPRESSED: compressed.decode,
    CLOUD: lambda message: HostArray(points_of(message), ""),
    TENSOR: lambda message: HostArray(messages.tensor(message), ""),
}


def run_on_bag(job: OfflineJob, path: Path, target: Path, wanted: Sequence[str]) -> list[Path]:
    with ExitStack() as stack:
        place = stack.enter_context(staged(target))
        scratch = stack.enter_context(TemporaryDirectory(dir=place.parent))
        source = stack.enter_context(closing(bags.BagReader(path, Path(scratch))))
        runs = [_Run(job, source, topics) for topics in topic_maps(job.pipeline, source, wanted)]
        sink = stack.enter_context(closing(bags.BagWriter(place, like=source)))
        found = _copy(source, sink, runs)
        expected = source.counts | source.metadata.counts
        for topic, count in (expected - found).items():
            job.missing.append(f"{count} of the {expected[topic]} messages of {topic}")
        for run in runs:
            run.report_unpaired()
        job.require_a_result()
        sink.finish()
    return [target]


def _copy(source: bags.BagReader, sink: bags.BagWriter, runs: list["_Run"]) -> Counter[str]:
    """Returns how many messages each topic had."""
    readers = {topic: run for run in runs for topic in run.topics.inputs.values()}
    replaced = {topic for run in runs for topic in run.topics.replaced}
    moved = {old: new for run in runs for old, new in run.topics.moved.items() if old in source.topics}
    for old, new in moved.items():
        sink.connect(new, source.topics[old])
    found: Counter[str] = Counter()
    for topic, time, data in progress(source.messages(source.types), source.counts.total(), "messages"):
        found[topic] += 1
        if topic not in replaced:
            sink.copy(topic, time, data)
        elif topic in moved:
            sink.copy(moved[topic], time, data)
        if topic in readers:
            for output, message in readers[topic].take(BagEntry(topic, found[topic], time), data):
                sink.write(output, time, message)
    return found


class _Run:
    """The pipeline on one set of topics."""

    def __init__(self, job: OfflineJob, source: bags.BagReader, topics: TopicMap) -> None:
        self.job = job
        self.topics = topics
        self.types = source.types
        self.infos: dict[str, RecordedInfos] = {}  # by the name of an input
        for name, topic in topics.inputs.items():
            is_wanted = name == job.pipeline.inputs[0] or name in job.pipeline.camera_inputs
            if name in job.cameras or job.pipeline.input_types[name] != "image" or not is_wanted:
                continue
            infos = RecordedInfos(source, info_topic(topic))
            if not infos.is_empty:
                self.infos[name] = infos
            elif name in job.pipeline.camera_inputs:
                raise InputError(
                    f"{source.path} has no {info_topic(topic)} for {topic}; "
                    "give --camera-info, or choose other images with --topic"
                )
        self.groups = Groups(source, list(topics.inputs.values()))

    def take(self, entry: BagEntry, data: bytes) -> list[tuple[str, Any]]:
        """The topics and messages that are ready now that this message has come."""
        try:
            group = self.groups.add(entry.holding(bags.deserialise(data, self.types[entry.topic])))
        except InputError as error:
            self.job.reject(entry, error)
            return []
        if group:
            with self.job.attempt(group[0]):
                return list(self._process(group))
        return []

    def report_unpaired(self) -> None:
        if unpaired := self.groups.unpaired:
            log.warning(
                f"{len(unpaired)} messages of {', '.join(self.topics.inputs.values())} had no partner near "
                f"their stamp, and so are only copied: {listed(unpaired)}"
            )

    def _process(self, group: list[BagEntry]) -> Iterator[tuple[str, Any]]:
        frames = [_DECODERS[self.types[entry.topic]](entry.message) for entry in group]
        cameras = {}
        for name, entry, frame in zip(self.topics.inputs, group, frames, strict=True):
            if name in self.infos and (camera := self._camera(name, entry, frame)):
                cameras[name] = camera
        for name, result in self.job.process(frames, cameras).items():
            topic = self.topics.outputs[name]
            header = _header(group[0], result)
            if topic == group[0].topic and self.types[topic] == COMPRESSED:
                yield topic, _compressed(result, header, like=group[0].message)
            else:
                yield topic, results.kind_of(result.kind).message(bags.message, result, header)
            if name in self.topics.info_outputs and (self.infos or self.job.cameras):
                yield self.topics.info_outputs[name], results.info_message(bags.message, result, header)

    def _camera(self, name: str, entry: BagEntry, frame: HostArray) -> Calibration | None:
        try:
            return messages.fitted(self.infos[name].find(entry), frame.format)
        except InputError as error:
            if name in self.job.pipeline.camera_inputs:
                raise
            self.job.warn(entry.topic, f"{error}, so the output's CameraInfo is uncalibrated")
            return None


def _header(first: BagEntry, result: Result) -> Any:
    seconds, nanoseconds = divmod(first.stamp, 1_000_000_000)
    stamp = bags.message("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
    return bags.message("std_msgs/msg/Header", stamp=stamp, frame_id=result.frame or first.frame_id)


def _compressed(result: Result, header: Any, like: Any) -> Any:
    form, data = compressed.encode(result, compressed.codec_of(like))
    return bags.message(COMPRESSED, header=header, format=form, data=np.frombuffer(data, np.uint8))
