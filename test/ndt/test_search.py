import itertools
from dataclasses import replace

import numpy as np
import pytest
from lidar import gauss_constants, gaussians, moved, rigid
from scipy.spatial.transform import Rotation

from accel_ros.ndt import checks
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search, Stage
from accel_ros.ndt.voxels import VoxelMap
from accel_ros.runtime import Kernel
from accel_ros.simulation.scenes import Town

FACES = np.array([(0, 0, 0), *np.eye(3, dtype=int), *-np.eye(3, dtype=int)])


@pytest.mark.parametrize("neighbours", [1, 7])
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_the_derivatives_match_finite_differences(runtime, schedule, neighbours):
    town = Town()
    map_points, scan = town.map(density=8), town.scan(town.pose(0.3), columns=40)
    map_points = map_points[np.linalg.norm(map_points - town.pose(0.3)[:3, 3], axis=1) < 20]
    pose = town.pose(0.3) @ rigid(0.2, -0.1, 0.05, 0.01, -0.01, 0.02)
    stages = [Stage(1.0, 0.5, 0.01, 0, neighbours, last_iteration=1), Stage(1.0)]
    search = Search(runtime, VoxelMap(runtime, map_points, 1.0), stages, schedule)
    fit = search.run(replace(Scan.of(runtime, scan, 1.0), pivot=np.zeros(3)), pose[None])[1]["fit"]

    # The score is smooth only while each point keeps its voxels, so the pairs are fixed.
    known, placed = gaussians(map_points, 1.0), moved(scan, pose)
    cells = np.floor(placed).astype(int)
    pairs = [
        (i, *known[c])
        for i, own in enumerate(cells)
        for c in map(tuple, own + FACES[:neighbours])
        if c in known
    ]
    index, means, precisions = map(np.array, zip(*pairs, strict=True))

    def cost(step):
        apart = (
            Rotation.from_rotvec(step[3:]).apply(placed[index] - pose[:3, 3]) + pose[:3, 3] + step[:3] - means
        )
        return -np.exp(
            -gauss_constants(1.0)[1] / 2 * np.einsum("ni,nij,nj->n", apart, precisions, apart)
        ).sum()

    h = 1e-4
    steps = h * np.eye(6)
    gradient = np.array([cost(a) - cost(-a) for a in steps]) / (2 * h)
    hessian = [
        cost(a + b) - cost(a - b) - cost(b - a) + cost(-a - b) for a, b in itertools.product(steps, steps)
    ]
    hessian = np.reshape(hessian, (6, 6)) / (4 * h * h)
    scale, upper = np.sqrt(np.abs(hessian.diagonal())), np.triu_indices(6)
    assert fit["score"][0] == pytest.approx(-cost(np.zeros(6)), rel=1e-4)
    assert fit["gradient"][0] / scale == pytest.approx(gradient / scale, abs=1e-3)
    assert np.abs((fit["hessian"][0] - hessian[upper]) / np.outer(scale, scale)[upper]).max() < 2e-4


@pytest.mark.parametrize("limit", [96, 32, 16])
def test_a_kernel_that_allows_only_small_work_groups_finds_the_same_pose(runtime, monkeypatch, limit):
    expected = checks.gpu_schedule(runtime)
    launch, groups = Kernel.repeat, set()

    def repeat(kernel, *arguments, local_size, **options):
        groups.add(local_size)
        launch(kernel, *arguments, local_size=local_size, **options)

    monkeypatch.setattr(Kernel, "max_group_size", limit)
    monkeypatch.setattr(Kernel, "repeat", repeat)
    assert checks.gpu_schedule(runtime) == pytest.approx(expected, abs=1e-3)
    assert groups == {limit if limit >= 32 else 1}
