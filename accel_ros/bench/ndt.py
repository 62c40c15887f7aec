"""Scan matching: a downsampled scan on the host in, a pose out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel_ros.bench import ndt_peers
from accel_ros.bench.measure import Result, Session, Skipped
from accel_ros.errors import AccelError, InputError
from accel_ros.formats.cloud import read_points
from accel_ros.geometry import pose
from accel_ros.ndt import Alignment, NdtMatcher
from accel_ros.simulation.scenes import Town
from accel_ros.stages.cloud import DeviceCloud, voxel_grid
from accel_ros.stages.cloud.functions import downsample

LEAF, RESOLUTION, GUESSES = 0.1, 1.0, 200
_PEERS = (("small_gicp VGICP", ndt_peers.vgicp, 4.0), ("PCL NDT", ndt_peers.pcl_ndt, 15.0))


@dataclass(frozen=True)
class Pair:
    name: str
    map: np.ndarray
    scan: np.ndarray
    truth: np.ndarray
    metres: float = 0.03
    degrees: float = 0.3

    def accepts(self, found: Alignment) -> bool:
        metres, degrees = pose.error(found.transform, self.truth)
        return found.converged and metres <= self.metres and degrees <= self.degrees

    def error(self, transform: np.ndarray) -> str:
        return "{:.3f} m, {:.2f} deg off".format(*pose.error(transform, self.truth))


def run(session: Session) -> Iterator[Result | Skipped]:
    pair = _recorded(session, session.data) if session.data else _generated(session)
    matcher = NdtMatcher(session.runtime, pair.map, RESOLUTION)
    on_gpu, workload = session.runtime.device.type == "gpu", f"NDT, {pair.name}"
    if not pair.accepts(found := matcher.align(pair.scan)):
        raise AccelError(f"{workload}: {found.reason}, and {pair.error(found.transform)}")
    ours = f"{len(pair.scan)} points; ours is {pair.error(found.transform)}"

    if on_gpu:
        yield Result(workload, session.time(lambda: matcher.align(pair.scan))[0], target=1.0, note=ours)
    for name, prepare, target in _PEERS:
        try:
            peer = prepare(pair.map, pair.scan, RESOLUTION)
        except AccelError as error:
            yield Skipped(f"{workload}, beside {name}", str(error))
            continue
        note = f"{ours}, the peer {pair.error(peer())}"
        yield session.compare(workload, lambda: matcher.align(pair.scan), name, peer, target, note)

    workload, guesses = f"{workload}, {GUESSES} guesses", scattered(pair.truth, GUESSES, 1.0, 10.0)
    reached = sum(map(pair.accepts, matcher.align_many(pair.scan, guesses)))
    if reached < 0.95 * GUESSES:
        raise AccelError(f"{workload}: only {reached} reach the pose")
    (timing,) = session.time(lambda: matcher.align_many(pair.scan, guesses))
    note = f"1 m and 10 deg off; {reached} reach the pose"
    yield Result(workload, timing, target=30.0 if on_gpu else None, note=note)
    yield _drive(session)


def scattered(truth: np.ndarray, count: int, metres: float, degrees: float) -> np.ndarray:
    """Guesses that are exactly this far off, in random directions."""
    ways = np.random.default_rng(0).normal(size=(count, 2, 3))
    ways[::2] *= ((1, 1, 0), (0, 0, 1))  # half are level, as a vehicle's are
    ways /= np.linalg.norm(ways, axis=2, keepdims=True)
    return np.array(
        [truth @ pose.from_twist(metres * shift, np.radians(degrees) * turn) for shift, turn in ways]
    )


def _recorded(session: Session, folder: Path) -> Pair:
    names = ("251370668.pcd", "251371071.pcd", "relative.txt")
    folder = folder / "lidar" if (folder / "lidar").is_dir() else folder
    if not all((folder / name).is_file() for name in names):
        raise InputError(f"{folder} must hold {', '.join(names)}, from the data folder of koide3/fast_gicp")
    target, source = (downsample(session.runtime, read_points(folder / name), LEAF) for name in names[:2])
    return Pair("Velodyne pair", target, source, np.loadtxt(folder / names[2]))


def _generated(session: Session) -> Pair:
    town, truth = Town(), pose.from_xyz_rpy([0.5, 0.1, 0, 0, 0, -0.01])
    scans = [town.scan(town.pose(0.1) @ step, 32, 900, 0.02) for step in (np.eye(4), truth)]
    target, source = (downsample(session.runtime, scan, LEAF) for scan in scans)
    return Pair("generated pair", target, source, truth, metres=0.05)


def _drive(session: Session) -> Result:
    """A new scan each time, with the filter: nothing is left in a cache from the same scan."""
    town, count = Town(), 40
    matcher = NdtMatcher(session.runtime, town.map(), RESOLUTION)
    laps = [(town.scan(town.pose(i / count), 32, 900), town.pose((i - 0.1) / count)) for i in range(count)]
    turns = itertools.cycle(laps)

    def localise() -> None:
        scan, guess = next(turns)
        thinned = voxel_grid(DeviceCloud.upload(session.runtime, scan), LEAF)
        if not (found := matcher.align(thinned.positions(), guess)).converged:
            raise AccelError(f"NDT on a drive: {found.reason}")

    note = f"about {len(laps[0][0])} points a scan, each at a new place"
    return Result("Voxel grid and NDT, simulated drive", session.time(localise)[0], note=note)
