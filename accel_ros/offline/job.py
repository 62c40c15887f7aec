"""What every offline run shares: the pipeline, the count of frames, and an output that appears whole."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from accel_ros.errors import InputError
from accel_ros.formats.images import Frame
from accel_ros.geometry.camera import Calibration
from accel_ros.pipeline import Pipeline
from accel_ros.runtime import Runtime

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Result(Frame):
    camera: Calibration | None


class Job:
    def __init__(self, pipeline: Pipeline, runtime: Runtime, camera: Calibration | None) -> None:
        self.pipeline, self.runtime, self.camera = pipeline, runtime, camera
        self.done = self.rejected = 0
        self._causes: set[str] = set()
        self._compile = lru_cache(maxsize=8)(partial(pipeline.compile, runtime))

    def process(self, frames: Sequence[Frame], camera: Calibration | None = None) -> dict[str, Result]:
        camera = self.camera or camera
        compiled = self._compile(camera)
        inputs = [self.runtime.borrow(frame.pixels).as_image(frame.encoding) for frame in frames]
        outputs = compiled.on_device(*inputs)
        cameras = compiled.cameras(*(image.format for image in inputs)) if camera else {}
        return {
            name: Result(array.download(), getattr(array, "encoding", ""), cameras.get(name))
            for name, array in outputs.items()
        }

    @contextmanager
    def attempt(self, place: object) -> Iterator[None]:
        """Counts one frame, as done or as rejected."""
        try:
            yield
            self.done += 1
        except InputError as error:
            self.reject(place, error)

    def reject(self, place: object, error: InputError) -> None:
        self.rejected += 1
        self.warn(place, str(error))

    def warn(self, place: object, cause: str) -> None:
        """Reports each cause the first time only."""
        if cause not in self._causes:
            self._causes.add(cause)
            log.warning(cause if cause.startswith(str(place)) else f"{place}: {cause}")

    def require_a_result(self) -> None:
        if not self.done:
            raise InputError("no frame could be processed, so nothing was written")


def progress(items: Iterable[T], total: int, unit: str) -> Iterator[T]:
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
