"""A simulated drive round a generated town: `python -m accel_ros.ndt.demo FOLDER`."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from accel_ros.errors import AccelError
from accel_ros.geometry import pose
from accel_ros.ndt import NdtMatcher, picture
from accel_ros.ndt.guess import MotionModel
from accel_ros.runtime import Runtime
from accel_ros.simulation.scenes import Town

SCANS, PERIOD = 150, 0.1


def run(runtime: Runtime, folder: Path) -> str:
    """Writes drive.png and returns a summary. The matcher is told only roughly where the drive starts."""
    town = Town()
    map_points = town.map()
    matcher = NdtMatcher(runtime, map_points)
    truths = [town.pose(index / SCANS) for index in range(SCANS)]
    start = matcher.relocalise(town.scan(truths[0]), truths[0][:3, 3] + (1, -1, 0))
    motion = MotionModel(start.transform)
    track, seconds = [], []
    for index, truth in enumerate(truths):
        scan, began = town.scan(truth), time.perf_counter()
        found = matcher.align(scan, motion.at(index * PERIOD))
        seconds.append(time.perf_counter() - began)
        if not found.converged:
            raise AccelError(f"the simulated drive lost track at scan {index}: {found.reason}")
        motion.add(index * PERIOD, found.transform)
        track.append(found.transform)

    worst = max(pose.error(*pair)[0] for pair in zip(track, truths, strict=True))
    summary = f"{SCANS} scans, {1e3 * statistics.median(seconds):.1f} ms each, at most {worst:.3f} m off"
    path, structures = folder / "drive.png", map_points[map_points[:, 2] > 0.2]
    picture.drive(path, structures, np.array(truths)[:, :3, 3], np.array(track)[:, :3, 3], summary)
    return f"NDT on a simulated drive: {summary}. See {path}"


def main() -> None:
    try:
        print(run(Runtime(), Path(*sys.argv[1:2])))
    except (AccelError, OSError) as error:
        sys.exit(f"demo: {error}")
