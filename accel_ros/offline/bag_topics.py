"""Which of a bag's topics feed a pipeline, and on which topics its results go."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from posixpath import basename, dirname, join

from accel_ros.errors import InputError, suggest
from accel_ros.formats import bags, compressed
from accel_ros.formats.results import CLOUD, COMPRESSED, IMAGE, INFO, TENSOR
from accel_ros.pipeline import Pipeline

log = logging.getLogger(__name__)

MESSAGE_TYPES = {"image": (IMAGE, COMPRESSED), "cloud": (CLOUD,), "tensor": (TENSOR,)}  # by an input's type
_TRANSPORTS = (*compressed.TRANSPORTS, "zstd")


@dataclass(frozen=True)
class TopicMap:
    """The topics of one run of the pipeline."""

    inputs: dict[str, str]  # by the name of an input
    outputs: dict[str, str]  # by the name of an output
    info_outputs: dict[str, str]  # by the name of an image output
    replaced: tuple[str, ...] = ()  # the recorded topics whose place the outputs take
    moved: dict[str, str] = field(default_factory=dict)  # where a replaced topic's messages are kept


def topic_maps(pipeline: Pipeline, source: bags.BagReader, wanted: Sequence[str]) -> list[TopicMap]:
    """A lone output of its input's kind takes that input's place. Other outputs go below the first input."""
    groups = _groups(pipeline, source, wanted)
    chosen = [group[0] for group in groups]
    if len(pipeline.inputs) == 1 and list(pipeline.kinds.values()) == list(pipeline.input_types.values()):
        return [_in_place(pipeline, source, topic, chosen) for topic in chosen]
    return [_below(pipeline, source, group) for group in groups if group[0] == _original(group[0], chosen)]


def info_topic(image_topic: str) -> str:
    return join(dirname(_base(image_topic)), "camera_info")


def _groups(pipeline: Pipeline, source: bags.BagReader, wanted: Sequence[str]) -> list[list[str]]:
    """The topics that feed each run of the pipeline."""
    types = list(pipeline.input_types.values())
    present = {type: _topics_of(type, source) for type in types}
    for type, topics in present.items():
        if not topics:
            others = ", ".join(source.types) or "none at all"
            raise InputError(f"{source.path} has no {type} topic with messages; it has {others}")
    chosen = list(dict.fromkeys(name if name in source.types else join("/", name) for name in wanted))
    if len(types) == 1:
        groups = [[topic] for topic in chosen or _decodable(source, present[types[0]])]
    elif len(chosen) == len(types):
        groups = [chosen]
    else:
        usable = ", ".join(topic for topics in present.values() for topic in topics)
        raise InputError(f"give --topic once for each of {', '.join(pipeline.inputs)}; the bag has {usable}")
    for group in groups:
        for topic, type in zip(group, types, strict=True):
            if topic not in source.types or source.types[topic] not in MESSAGE_TYPES[type]:
                raise InputError(
                    f'{source.path} has no {type} topic "{topic}"{suggest(topic, present[type])}'
                )
    return groups


def _topics_of(type: str, source: bags.BagReader) -> list[str]:
    """`ros2 bag record -a` also lists the transports that never published."""
    return [
        topic for topic, kind in source.types.items() if kind in MESSAGE_TYPES[type] and source.counts[topic]
    ]


def _decodable(source: bags.BagReader, topics: list[str]) -> list[str]:
    decodable = []
    for topic in topics:
        if source.types[topic] == COMPRESSED and not _is_jpeg_or_png(source, topic):
            log.warning(f"{topic} is neither JPEG nor PNG, so it is copied as it is")
        else:
            decodable.append(topic)
    return decodable


def _is_jpeg_or_png(source: bags.BagReader, topic: str) -> bool:
    for _, _, data in source.messages([topic]):
        try:
            return compressed.can_decode(bags.deserialise(data, COMPRESSED))
        except InputError:
            continue  # The run itself reports a damaged message.
    return True


def _in_place(pipeline: Pipeline, source: bags.BagReader, topic: str, chosen: list[str]) -> TopicMap:
    inputs = {pipeline.inputs[0]: topic}
    ((name, kind),) = pipeline.kinds.items()
    if kind != "image" or topic != _original(topic, chosen):
        return TopicMap(inputs, {name: topic}, {}, (topic,))
    recorded = info_topic(topic)
    served = [other for other in _topics_of("image", source) if info_topic(other) == recorded]
    others = [other for other in served if other not in chosen or _base(other) != _base(topic)]
    if source.types.get(recorded, INFO) == INFO:
        if not others:
            return TopicMap(inputs, {name: topic}, {name: recorded}, (topic, recorded))
        if others == [f"{_base(topic)}/zstd"]:  # the same camera, in a form that can only be copied
            moved = {recorded: f"{others[0]}/camera_info"}
            return TopicMap(inputs, {name: topic}, {name: recorded}, (topic, recorded), moved)
    # The recorded CameraInfo still describes other images.
    return TopicMap(inputs, {name: topic}, {name: f"{_base(topic)}/camera_info"}, (topic,))


def _below(pipeline: Pipeline, source: bags.BagReader, group: list[str]) -> TopicMap:
    outputs = {name: f"{_base(group[0])}/{name.replace('.', '/')}" for name in pipeline.outputs}
    for topic in outputs.values():
        if source.counts[topic]:
            raise InputError(f"{source.path} has {topic} already; give that stage another name")
    images = [name for name, kind in pipeline.kinds.items() if kind == "image"]
    infos = {name: f"{outputs[name]}/camera_info" for name in images}
    return TopicMap(dict(zip(pipeline.inputs, group, strict=True)), outputs, infos)


def _original(topic: str, topics: list[str]) -> str:
    """Of the topics that carry the same images as this one, the raw one if it is there."""
    return min(other for other in topics if _base(other) == _base(topic))


def _base(topic: str) -> str:
    return dirname(topic) if basename(topic) in _TRANSPORTS else topic
