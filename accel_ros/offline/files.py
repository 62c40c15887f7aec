"""Runs a pipeline on files of images, clouds or tensors, and on folders of them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from accel_ros.errors import InputError
from accel_ros.files import files_below, reading, write_atomically
from accel_ros.formats import cloud, images, results
from accel_ros.formats.images import HostArray
from accel_ros.formats.results import Result
from accel_ros.offline import folders
from accel_ros.offline.job import OfflineJob, progress, staged

SUFFIXES = {
    "image": images.SUFFIXES,
    "cloud": (*cloud.SUFFIXES, ".npy"),
    "tensor": (".npy",),
}  # by input type
MAX_THREADS = 8


def run_on_files(job: OfflineJob, sources: Sequence[Path], target: Path, encoding: str | None) -> list[Path]:
    """Several outputs go to TARGET_NAME.SUFFIX. Only the file that the user named may be replaced."""
    names = job.pipeline.outputs
    if target.is_dir():
        raise InputError(f"{target} is a folder; name the file to write, such as {target / sources[0].name}")
    if target.exists() and any(map(target.samefile, sources)):
        raise InputError(f"{target} is the input; choose another output")
    files = {}
    for name, result in _process(job, sources, encoding).items():
        picture = results.picture_for(target.suffix, result)
        if len(names) == 1:
            files[target] = results.encode(picture or result, target.suffix)
        else:
            named = target.with_stem(f"{target.stem}_{name}")
            files |= dict(_encode(each, named) for each in (result, picture) if each)
    taken = [path for path in files if path != target and path.exists()]
    if taken:
        raise InputError(f"{taken[0]} exists already; remove it or choose another output")
    for path, data in files.items():
        write_atomically(path, data)
    job.done += 1
    return list(files)


def run_on_folders(
    job: OfflineJob, sources: Sequence[Path], target: Path, encoding: str | None
) -> list[Path]:
    """Results keep the names of the first input's files. Several outputs get a folder each.

    What a model found is written as JSON, with a picture of it beside that.
    """
    groups, unpaired = folders.pair(list(map(_listing, sources, job.pipeline.input_types.values())))
    for path in unpaired:
        job.reject(path, InputError("another input's folder has no file of that name"))

    def convert(paths: Sequence[Path]) -> None:
        outputs = _process(job, paths, encoding)
        for name, result in outputs.items():
            below = Path(name if len(outputs) > 1 else "", paths[0].relative_to(sources[0]))
            _write_new(folder, *_encode(result, below))
            if results.holds(".json", result) and (picture := results.picture_for(below.suffix, result)):
                _write_new(folder, *_encode(picture, below))

    # Decoding and encoding a file take far longer than most pipelines, so several files go at once.
    with staged(target) as folder, ThreadPoolExecutor(min(MAX_THREADS, len(os.sched_getaffinity(0)))) as pool:
        try:
            work = [(paths[0], pool.submit(convert, paths)) for paths in groups]
            for path, future in progress(work, len(work), "files"):
                with job.attempt(path):
                    future.result()
        finally:
            pool.shutdown(cancel_futures=True)
        job.require_a_result()
    return [target]


def _process(job: OfflineJob, paths: Sequence[Path], encoding: str | None) -> dict[str, Result]:
    encodings = [encoding] + [None] * (len(paths) - 1)
    return job.process(list(map(_read, paths, job.pipeline.input_types.values(), encodings)), {})


def _read(path: Path, type: str, encoding: str | None) -> HostArray:
    if type == "image":
        if path.suffix.lower() in cloud.SUFFIXES:
            raise InputError(f"{path} is a cloud; declare its input as {{name: points, type: cloud}}")
        return images.read(path, encoding)
    if type == "cloud" and path.suffix.lower() != ".npy":
        return HostArray(cloud.read(path), "")
    with reading(path):
        values = images.load_array(path)
    if type == "tensor" and values.dtype == np.float64:  # NumPy's default, which a device may lack
        values = values.astype(np.float32)
    return HostArray(values, "")


def _encode(result: Result, path: Path) -> tuple[Path, bytes]:
    """As the kind of file that `path` names, or else as the first that keeps the values."""
    suffixes = (path.suffix, *results.kind_of(result.kind).suffixes, ".npy")
    suffix = next(each for each in suffixes if results.holds(each, result))
    return path.with_suffix(suffix), results.encode(result, suffix)


def _write_new(folder: Path, path: Path, data: bytes) -> None:
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with (folder / path).open("xb") as file:
            file.write(data)
    except FileExistsError:
        raise InputError(f"another file's result is also called {path}") from None


def _listing(folder: Path, type: str) -> folders.Listing:
    found = files_below(folder, SUFFIXES[type])
    if not found:
        raise InputError(f"{folder} holds no {type} ({', '.join(SUFFIXES[type])}) and is not a bag")
    return {path.relative_to(folder): path for path in found}
