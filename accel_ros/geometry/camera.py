"""A camera's calibration, as sensor_msgs/CameraInfo states it and image_geometry uses it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from accel_ros.errors import InputError, suggest
from accel_ros.geometry.encoding import MAX_SIDE

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
# How many coefficients each model may have. OpenCV, and so image_geometry, treats the first two alike.
MODELS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (4, 5, 8, 12, 14), "equidistant": (4,)}
_STRIP = 16  # rows of the map computed at a time, so that the temporaries stay in cache


@dataclass(frozen=True)
class Calibration:
    """The matrices are row-major. The methods that follow an image through a stage need `fitted` first."""

    width: int  # 0 if unknown
    height: int
    k: tuple[float, ...]
    d: tuple[float, ...] = ()
    r: tuple[float, ...] = IDENTITY
    p: tuple[float, ...] = ()  # [K | 0] if empty or zero
    model: str = "plumb_bob"
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width, height, in unbinned pixels

    def __post_init__(self) -> None:
        k, d, r, p = (tuple(np.asarray(m, float).ravel().tolist()) for m in (self.k, self.d, self.r, self.p))
        if not any(k):
            raise InputError("the camera is not calibrated: its matrix K is all zero")
        r = r if any(r) else IDENTITY
        p = p if any(p) else (*k[:3], 0.0, *k[3:6], 0.0, *k[6:], 0.0)
        for name, values, count in (("k", k, 9), ("d", d, len(d)), ("r", r, 9), ("p", p, 12)):
            if len(values) != count:
                raise InputError(f"the calibration's {name.upper()} has {len(values)} numbers, not {count}")
            if not all(map(math.isfinite, values)):
                raise InputError(f"the calibration's {name.upper()} holds NaN or infinity")
            object.__setattr__(self, name, values)
        if not (k[0] and k[4] and p[0] and p[5]):
            raise InputError("the calibration has a focal length of zero")
        if min(self.width, self.height, *self.binning, *self.roi) < 0:
            raise InputError("the calibration has a negative size, binning or region of interest")
        if any(k[6:8]) and not (k[2] or k[5]):
            raise InputError(
                "the matrix K is transposed, as MATLAB's is; write it as fx 0 cx, 0 fy cy, 0 0 1"
            )

    @property
    def fx(self) -> float:
        return self.p[0]

    @property
    def fy(self) -> float:
        return self.p[5]

    @property
    def cx(self) -> float:
        return self.p[2]

    @property
    def cy(self) -> float:
        return self.p[6]

    def fitted(self, width: int, height: int) -> Calibration:
        """The same camera with no binning or region left, so that K and P describe the pixels delivered."""
        across, down = (step or 1 for step in self.binning)
        x, y, columns, rows = self.roi
        columns = columns or (self.width - x if self.width else width * across)
        rows = rows or (self.height - y if self.height else height * down)
        # image_proc's resize rounds its image's size, but truncates the size in its CameraInfo.
        if not {width - columns // across, height - rows // down} <= {0, 1}:
            after = " after binning and its region of interest" if across * down > 1 or any(self.roi) else ""
            raise InputError(
                f"the calibration is for {columns // across}x{rows // down}{after}, "
                f"but the image is {width}x{height}"
            )
        return self._moved(width, height, 1 / across, 1 / down, -x / across, -y / down)

    def rectified(self) -> Calibration:
        """The ideal camera that would have taken the rectified image."""
        k = self.p[0:3] + self.p[4:7] + self.p[8:11]
        return replace(self, k=k, d=(0.0,) * 5, r=IDENTITY, model="plumb_bob")

    def resized(self, width: int, height: int, scale: tuple[float, float] | None = None) -> Calibration:
        """Scales about the first pixel's centre, as image_proc does. Give `scale` if the size is rounded."""
        across, down = scale or (width / self.width, height / self.height)
        return self._moved(width, height, across, down, 0, 0)

    def cropped(self, x: int, y: int, width: int, height: int) -> Calibration:
        return self._moved(width, height, 1, 1, -x, -y)

    def flipped(self, horizontal: bool, vertical: bool) -> Calibration:
        """The camera that sees a mirrored world, so that the focal lengths stay positive."""
        x = -1 if horizontal else 1
        y = -1 if vertical else 1
        moved = self._moved(
            self.width, self.height, x, y, horizontal * (self.width - 1), vertical * (self.height - 1)
        )
        mirror = np.array([x, y, 1, 1])
        signs = (1,) * 4 if self.model == "equidistant" else (1, 1, y, x, 1, 1, 1, 1, x, x, y, y, y, x)
        return replace(
            moved,
            k=tuple((np.reshape(moved.k, (3, 3)) * mirror[:3]).flat),
            d=tuple(value * sign for value, sign in zip(self.d, signs, strict=False)),
            r=tuple((np.reshape(self.r, (3, 3)) * np.outer(mirror[:3], mirror[:3])).flat),
            p=tuple((np.reshape(moved.p, (3, 4)) * mirror).flat),
        )

    def rectify_map(self, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
        """For each rectified pixel, its x and y in the raw image. Every value is finite.

        Rounding to OpenCV's 32nds of a pixel gives its very maps only from float64.
        """
        maps: np.ndarray = np.empty((2, self.height, self.width), dtype)
        u = np.arange(self.width)
        with np.errstate(all="ignore"):
            for top in range(0, self.height, _STRIP):
                v = np.arange(top, min(top + _STRIP, self.height))[:, None]
                maps[:, top : top + _STRIP] = self.raw_pixels(u, v)
        np.fmin(np.fmax(maps, -MAX_SIDE, out=maps), 2 * MAX_SIDE, out=maps)  # fmax also replaces NaN
        return maps[0], maps[1]

    def raw_pixels(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where points in the rectified image are in the raw one."""
        try:
            to_ray = np.linalg.inv(np.reshape(self.p, (3, 4))[:, :3] @ np.reshape(self.r, (3, 3)))
        except np.linalg.LinAlgError:
            raise InputError("the calibration's R or P cannot be inverted") from None
        lens = _equidistant if self.model == "equidistant" and any(self.d) else _polynomial
        x, y, z = (a * u + (b * v + c) for a, b, c in to_ray)
        z[z <= 0] = np.nan  # behind the camera
        x, y = lens(x / z, y / z, self.coefficients())
        return self.k[0] * x + self.k[2], self.k[4] * y + self.k[5]

    def coefficients(self) -> tuple[float, ...]:
        """D, checked against the model and padded to OpenCV's fourteen."""
        if any(self.d):
            if self.model not in MODELS:
                raise InputError(f'unknown distortion model "{self.model}"{suggest(self.model, MODELS)}')
            counts = MODELS[self.model]
            if len(self.d) < counts[0] or any(self.d[counts[-1] :]):
                expected = " or ".join(map(str, counts))
                raise InputError(f"{self.model} has {expected} coefficients, but D has {len(self.d)}")
        return (self.d + (0.0,) * 14)[:14]

    def _moved(self, width: int, height: int, sx: float, sy: float, x: float, y: float) -> Calibration:
        """After each pixel (u, v) has gone to (sx u + x, sy v + y)."""
        move = np.array([[sx, 0, x], [0, sy, y], [0, 0, 1]])
        k, p = (tuple((move @ np.reshape(matrix, (3, -1))).flat) for matrix in (self.k, self.p))
        return Calibration(width, height, k, self.d, self.r, p, self.model)


def _polynomial(x: np.ndarray, y: np.ndarray, d: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = d
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    scale = radial + 2 * (p1 * y + p2 * x)
    x = x * scale + r2 * (p2 + s1 + r2 * s2)
    y = y * scale + r2 * (p1 + s3 + r2 * s4)
    if tilt_x or tilt_y:
        sin_x = math.sin(tilt_x)
        cos_x = math.cos(tilt_x)
        sin_y = math.sin(tilt_y)
        cos_y = math.cos(tilt_y)
        z = sin_y * x - cos_y * sin_x * y + cos_y * cos_x
        x, y = cos_x * x / z, (cos_y * y - sin_x * sin_y * x) / z
    return x, y


def _equidistant(x: np.ndarray, y: np.ndarray, d: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
    angle = np.arctan(radius)
    a2 = angle * angle
    scale = angle * (1 + a2 * (d[0] + a2 * (d[1] + a2 * (d[2] + a2 * d[3])))) / radius
    return x * scale, y * scale
