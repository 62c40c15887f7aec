"""Finds where a map repeats itself, as it does among racks or pillars.

Only there can a scan fit well at two poses that are a few metres apart. The answer depends on the map
alone, so it is worked out once for each tile, and a match elsewhere pays nothing for it.
"""

import numpy as np

from accel_ros.ndt import hypotheses
from accel_ros.ndt.evidence import Evidence
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Search

_TILE = 16  # voxels along a tile's side
_VIEW = 20  # voxels from a tile's middle to the edge of its view
_UPRIGHT_POINTS = 320
_FLOOR_POINTS = 64
_ALIKE = 2 / 3  # a tile repeats if this share of its view lies on the map elsewhere too


class Repetition:
    """`radius` is the longest translation that is tried, in metres."""

    def __init__(self, search: Search, radius: float) -> None:
        self._search = search
        self._radius = radius
        self._known: dict[tuple[float, ...], bool] = {}

    def near(self, position: list[float]) -> bool:
        width = _TILE * self._search.voxels.resolution
        tile = (position[0] // width, position[1] // width, position[2] // width)
        if tile not in self._known:
            self._known[tile] = self._repeats(np.add(tile, 0.5) * width)
        return self._known[tile]

    def _repeats(self, middle: np.ndarray) -> bool:
        """Matches the voxels' own means to the map, from starts all round their true pose."""
        voxels = self._search.voxels
        resolution = voxels.resolution
        first, end = np.searchsorted(voxels.means[:, 0], middle[0] + np.array([-_VIEW, _VIEW]) * resolution)
        means = voxels.means[first:end] - middle
        in_view = np.abs(means).max(axis=1) < _VIEW * resolution
        upright = voxels.upright[first:end]
        shuffled = np.random.default_rng(0).permutation
        walls = shuffled(means[in_view & upright])[:_UPRIGHT_POINTS]
        floors = shuffled(means[in_view & ~upright])[:_FLOOR_POINTS]
        view = Scan.of(self._search.runtime, np.concatenate([walls, floors]), resolution)
        if view is None:
            return True
        T_map_view = np.eye(4)
        T_map_view[:3, 3] = middle
        starts = hypotheses.translated(T_map_view, hypotheses.lattice(resolution, self._radius))
        optima = self._search.optima(view, starts)
        elsewhere = np.linalg.norm((optima - T_map_view)[:, :3] @ (*view.pivot, 1), axis=1) > resolution
        own, *others = Evidence(self._search, view, np.array([T_map_view, *optima[elsewhere]])).votes
        return max(others, default=0) >= _ALIKE * own
