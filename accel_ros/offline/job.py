"""What every offline run shares: the pipeline, the count of frames, and an output that appears whole."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from accel_ros.errors import InputError
from accel_ros.formats.images import HostArray
from accel_ros.formats.results import Result
from accel_ros.geometry.camera import Calibration
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.cloud import DeviceCloud

log = logging.getLogger(__name__)
T = TypeVar("T")
MAX_LISTED = 50  # frames that one message names


class OfflineJob:
    def __init__(self, pipeline: Pipeline, runtime: Runtime, cameras: Mapping[str, Calibration]) -> None:
        """`cameras` are the calibrations that the user gave, by the name of an input."""
        self.pipeline = pipeline
        self.runtime = runtime
        self.cameras = cameras
        self.done = 0
        self.rejected: list[str] = []  # where each such frame is
        self.missing: list[str] = []  # what a bag lists but does not hold
        self._causes: set[str] = set()
        self._compile = lru_cache(maxsize=8)(lambda cameras: pipeline.compile(runtime, dict(cameras)))

    def process(self, frames: Sequence[HostArray], recorded: Mapping[str, Calibration]) -> dict[str, Result]:
        compiled = self._compile(tuple({**recorded, **self.cameras}.items()))
        inputs = list(map(self._on_device, frames, self.pipeline.input_types.values()))
        arrays = compiled.on_device(*inputs)
        results = {}
        for name, port in compiled.current_plan(*inputs).outputs.items():
            values = arrays[name].download()
            results[name] = Result(
                values, port.format.encoding, port.kind, port.camera, port.frame, port.details, frames[0]
            )
        return results

    @contextmanager
    def attempt(self, place: object) -> Iterator[None]:
        """Counts one frame, as done or as rejected."""
        try:
            yield
            self.done += 1
        except InputError as error:
            self.reject(place, error)

    def reject(self, place: object, error: InputError) -> None:
        self.rejected.append(str(place))
        self.warn(place, str(error))

    def warn(self, place: object, cause: str) -> None:
        """Reports each cause the first time only."""
        if cause not in self._causes:
            self._causes.add(cause)
            log.warning(cause if cause.startswith(str(place)) else f"{place}: {cause}")

    def require_a_result(self) -> None:
        if not self.done:
            raise InputError("no frame could be processed, so nothing was written")

    def require_no_loss(self) -> None:
        losses = [f"{what} are listed in the bag but were not found" for what in self.missing]
        if self.rejected:
            count = len(self.rejected)
            losses.append(
                f"{count} of {count + self.done} frames were rejected and left out: {listed(self.rejected)}"
            )
        if losses:
            raise InputError("; ".join(losses))

    def _on_device(self, frame: HostArray, type: str) -> DeviceArray:
        if type == "cloud":
            return DeviceCloud.upload(self.runtime, frame.pixels)
        if type == "image":
            return self.runtime.borrow(frame.pixels).as_image(frame.encoding)
        return self.runtime.borrow(frame.pixels)


def listed(places: Sequence[object]) -> str:
    names = ", ".join(map(str, places[:MAX_LISTED]))
    if len(places) > MAX_LISTED:
        return f"{names}, and {len(places) - MAX_LISTED} more"
    return names


def progress(items: Iterable[T], total: int, unit: str) -> Iterator[T]:
    """Yields `items`, and draws a progress bar where tqdm is installed."""
    try:
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm
    except ImportError:
        yield from items
        return
    with logging_redirect_tqdm():
        yield from tqdm(items, total=total, unit=f" {unit}", mininterval=0.5)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden place to write the file or folder `path`, which gets its name only if all goes well."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already; remove it or choose another output")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".accel-ros-partial-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).rename(path)
