"""Where an image that stages have resized, cropped or warped lies in the pipeline's input.

That is what takes a network's boxes and masks back to the camera's own pixels. Points are arrays whose last
axis is x and y, with (0, 0) at the centre of the first pixel, as in OpenCV.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from accel_ros.geometry.camera import Calibration

Move = Callable[[np.ndarray], np.ndarray]  # from points in a stage's result to those in its first input
Size = tuple[int, int]  # width and height
NEWTON_STEPS = 12


@dataclass(frozen=True)
class Placement:
    size: Size  # of the image
    input_size: Size
    input_camera: Calibration | None = None
    source: Placement | None = None  # of the image that this one was made from, unless this is the input
    move: Move | None = None  # to that image

    def then(self, size: Size, move: Move | None = None) -> Placement:
        """After a stage. One that states no move has stretched its input, if it has changed the size."""
        if move is None and size == self.size:
            return self
        return replace(self, size=size, source=self, move=move or stretch(self.size, size))

    def moved(self) -> list[Placement]:
        """This image and those that it was made from, the latest first, without the input."""
        return [self, *self.source.moved()] if self.source else []

    def to_source(self, points: np.ndarray) -> np.ndarray:
        return self.move(points) if self.move else points

    def to_input(self, points: np.ndarray) -> np.ndarray:
        for image in self.moved():
            points = image.to_source(points)
        return points

    def from_input(self, wanted: np.ndarray) -> np.ndarray:
        """The inverse, by Newton's method, since a lens has no other. NaN where there is no such point."""
        points = np.zeros_like(wanted) + np.divide(self.size, 2)
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                reached = self.to_input(points)
                # Each point is a complex number here, so that a cross product is one multiplication.
                neighbours = [self.to_input(points + offset) for offset in np.eye(2)]
                error, across, down = ((other - reached) @ [1, 1j] for other in (wanted, *neighbours))
                if not (abs(error) > 1e-3).any():
                    break
                steps = np.stack([(error.conj() * down).imag, (across.conj() * error).imag], axis=-1)
                points += steps / (across.conj() * down).imag[..., None]
            points[~(abs(error) < 0.1)] = np.nan
        return points


def projective(matrix: ArrayLike) -> Move:
    """`matrix` is 3x3, from the result to the input."""

    def move(points: np.ndarray) -> np.ndarray:
        moved = np.insert(points, 2, 1, axis=-1) @ np.transpose(matrix)
        return moved[..., :2] / moved[..., 2:]

    return move


def affine(x: float, y: float, across: float = 1, down: float = 1) -> Move:
    """The result's first pixel is the input's at (x, y), and its neighbours are `across` and `down` away."""
    return lambda points: points * [across, down] + [x, y]


def stretch(source: Size, result: Size) -> Move:
    across, down = np.divide(source, result)
    return affine((across - 1) / 2, (down - 1) / 2, across, down)


def lens(camera: Calibration) -> Move:
    """From the rectified image to the raw one. Far outside the image, a lens's model means nothing."""
    size = np.array([camera.width, camera.height])

    def move(points: np.ndarray) -> np.ndarray:
        near = np.clip(points, -0.1 * size, 1.1 * size)
        return np.stack(camera.raw_pixels(near[..., 0], near[..., 1]), axis=-1)

    return move
