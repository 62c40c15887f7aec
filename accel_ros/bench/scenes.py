"""Inputs for the image benchmarks. They are noisy, because flat images hide errors."""

import numpy as np

from accel_ros.geometry.encoding import Format


def noise(width: int, height: int, encoding: str, seed: int = 0) -> np.ndarray:
    format = Format.image(width, height, encoding)
    values = np.random.default_rng(seed).random(format.shape, np.float32)
    return (
        values
        if format.dtype.kind == "f"
        else (values * np.iinfo(format.dtype).max).round().astype(format.dtype)
    )


def general_kernel(size: int) -> np.ndarray:
    """Dense, of full rank and with no round weights, so that no side has a short cut."""
    weights = np.random.default_rng(size).uniform(-0.3, 1, (size, size))
    return (weights / weights.sum()).astype(np.float32)


def tolerance(expected: np.ndarray) -> float:
    """One level for integers, and 1e-5 of the range for floats."""
    return 1e-5 * float(np.ptp(expected)) if expected.dtype.kind == "f" else 1
