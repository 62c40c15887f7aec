"""A simulated drive round a generated town: `python -m accel_ros.ndt.demo FOLDER`."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from accel_ros.errors import AccelError
from accel_ros.geometry import pose
from accel_ros.ndt import NdtMatcher, picture
from accel_ros.ndt.localiser import Localiser
from accel_ros.runtime import Runtime
from accel_ros.simulation.scenes import Town
from accel_ros.stages.cloud import DeviceCloud

SCANS = 150
PERIOD = 0.1  # s


def run(runtime: Runtime, folder: Path) -> str:
    """Writes drive.png and returns a summary. The matcher is told only roughly where the drive starts."""
    town = Town()
    map_points = town.map()
    matcher = NdtMatcher(runtime, map_points)
    truths = [town.pose(index / SCANS) for index in range(SCANS)]
    localiser = Localiser()
    localiser.start(pose.from_xyz_rpy([*truths[0][:3, 3] + (1, -1, 0), 0, 0, 0]))
    track = []
    seconds = []
    for index, truth in enumerate(truths):
        scan = DeviceCloud.upload(runtime, town.scan(truth))
        began = time.perf_counter()
        estimate = localiser.update(matcher, index * PERIOD, scan)
        seconds.append(time.perf_counter() - began)
        if not estimate.match.converged:
            raise AccelError(f"the simulated drive lost track at scan {index}: {estimate.match.reason}")
        track.append(estimate.pose)

    worst = max(pose.error(*pair)[0] for pair in zip(track, truths, strict=True))
    summary = f"{SCANS} scans, {1e3 * statistics.median(seconds):.1f} ms each, at most {worst:.3f} m off"
    path = folder / "drive.png"
    structures = map_points[map_points[:, 2] > 0.2]
    picture.drive(path, structures, np.array(truths)[:, :3, 3], np.array(track)[:, :3, 3], summary)
    return f"NDT on a simulated drive: {summary}. See {path}"


def main() -> None:
    try:
        print(run(Runtime(), Path(*sys.argv[1:2])))
    except (AccelError, OSError) as error:
        sys.exit(f"demo: {error}")
