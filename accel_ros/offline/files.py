"""Runs a pipeline on image files, and on folders of them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accel_ros.errors import InputError
from accel_ros.files import files_below, write_atomically
from accel_ros.formats import images
from accel_ros.offline.job import Job, progress, staged

MAX_THREADS = 8


def run_on_images(job: Job, sources: Sequence[Path], target: Path, encoding: str | None) -> list[Path]:
    """Several outputs go to TARGET_NAME.SUFFIX. Only the file that the user named may be replaced."""
    names = job.pipeline.outputs
    if target.is_dir():
        raise InputError(f"{target} is a folder; name the file to write, such as {target / sources[0].name}")
    if target.exists() and any(map(target.samefile, sources)):
        raise InputError(f"{target} is the input; choose another output")
    results = job.process(_read(sources, encoding))
    if len(names) == 1:
        files = {target: images.encode(results[names[0]], target.suffix)}
    else:
        files = dict(_encode(results[name], target.with_stem(f"{target.stem}_{name}")) for name in names)
        if taken := [path for path in files if path.exists()]:
            raise InputError(f"{taken[0]} exists already; remove it or choose another output")
    for path, data in files.items():
        write_atomically(path, data)
    job.done += 1
    return list(files)


def run_on_folders(job: Job, sources: Sequence[Path], target: Path, encoding: str | None) -> list[Path]:
    """Files keep their names. Several inputs pair in order of name; several outputs get a folder each."""
    listings = [_images_in(source) for source in sources]
    if len(set(map(len, listings))) > 1:
        counts = ", ".join(
            f"{len(files)} in {source}" for source, files in zip(sources, listings, strict=True)
        )
        raise InputError(f"the folders must hold as many images as each other, but there are {counts}")

    def convert(paths: Sequence[Path]) -> None:
        results = job.process(_read(paths, encoding))
        for name, result in results.items():
            below = Path(name if len(results) > 1 else "", paths[0].relative_to(sources[0]))
            path, data = _encode(result, below)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                with (folder / path).open("xb") as file:
                    file.write(data)
            except FileExistsError:
                raise InputError(f"another image's result is also called {path}") from None

    # Decoding and encoding a file take far longer than most pipelines, so several files go at once.
    with staged(target) as folder, ThreadPoolExecutor(min(MAX_THREADS, len(os.sched_getaffinity(0)))) as pool:
        try:
            work = [(paths[0], pool.submit(convert, paths)) for paths in zip(*listings, strict=True)]
            for path, future in progress(work, len(work), "images"):
                with job.attempt(path):
                    future.result()
        finally:
            pool.shutdown(cancel_futures=True)
        job.require_a_result()
    return [target]


def _read(paths: Sequence[Path], encoding: str | None) -> list[images.Frame]:
    return [images.read(paths[0], encoding), *map(images.read, paths[1:])]


def _encode(frame: images.Frame, path: Path) -> tuple[Path, bytes]:
    """As the kind of file that `path` names, or else as the first that keeps the values."""
    suffix = next(each for each in (path.suffix, ".png", ".tiff", ".npy") if images.holds(each, frame.format))
    return path.with_suffix(suffix), images.encode(frame, suffix)


def _images_in(folder: Path) -> list[Path]:
    if not (found := files_below(folder, images.SUFFIXES)):
        if any(folder.glob("*.mcap")) or any(folder.glob("*.db3")):
            raise InputError(f"{folder} has no metadata.yaml; name its .mcap or .db3 file instead")
        raise InputError(f"{folder} holds no image ({', '.join(images.SUFFIXES)}) and is not a bag")
    return found
