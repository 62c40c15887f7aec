"""Top views of clouds and trajectories."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from accel_ros.errors import AccelError, InputError
from accel_ros.formats.cloud import measured

_MAX_DOTS = 150_000


def placements(path: Path, map_points: np.ndarray, scan: np.ndarray, poses: Mapping[str, np.ndarray]) -> None:
    """The scan on the map, in one panel for each titled pose."""
    figure, panels = _figure(len(poses))
    placed = [_thinned(scan) @ pose[:3, :3].T + pose[:3, 3] for pose in poses.values()]
    shown = np.concatenate(placed) if len(placed[0]) else _thinned(map_points)
    low, high = np.percentile(shown[:, :2], (0.5, 99.5), axis=0)
    middle = (low + high) / 2
    reach = 0.6 * (high - low).max() or 1
    nearby = _thinned(map_points[(np.abs(map_points[:, :2] - middle) < reach).all(axis=1)])
    for panel, title, points in zip(panels, poses, placed, strict=True):
        _dots(panel, nearby, "0.45", "map")
        _dots(panel, points, "tab:red", "scan")
        panel.set(title=title, xlim=middle[0] + (-reach, reach), ylim=middle[1] + (-reach, reach))
    _save(figure, path, markerscale=12)


def drive(path: Path, map_points: np.ndarray, truth: np.ndarray, found: np.ndarray, title: str) -> None:
    figure, (panel,) = _figure(1)
    _dots(panel, _thinned(map_points), "0.45", "")
    panel.plot(*truth[:, :2].T, color="tab:blue", linewidth=5, alpha=0.35, label="true path")
    panel.plot(*found[:, :2].T, ".", color="tab:red", markersize=4, label="NDT")
    panel.set(title=title)
    _save(figure, path)


def _figure(panels: int) -> tuple[Any, Any]:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise AccelError("drawing needs `pip install matplotlib`") from None
    figure = Figure((7 * panels, 7), layout="constrained")
    options = {"aspect": "equal", "xlabel": "x (m)", "ylabel": "y (m)"}
    return figure, figure.subplots(1, panels, squeeze=False, subplot_kw=options)[0]


def _thinned(points: np.ndarray) -> np.ndarray:
    return measured(points[:: len(points) // _MAX_DOTS | 1])


def _dots(panel: Any, points: np.ndarray, colour: str, label: str) -> None:
    panel.plot(
        *points[:, :2].T, ".", color=colour, markersize=1, markeredgewidth=0, label=label, rasterized=True
    )


def _save(figure: Any, path: Path, markerscale: float = 1) -> None:
    figure.axes[0].legend(loc="upper right", markerscale=markerscale)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        figure.savefig(path, dpi=120, format=path.suffix[1:] or "png")
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
