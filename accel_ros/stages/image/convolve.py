"""Linear filters, as OpenCV's filter2D, boxFilter and Sobel."""

from functools import reduce
from typing import Annotated, Literal

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.pipeline import Plane, as_float, stage
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Border, Neighbours
from accel_ros.stages.image.sums import (
    MAX_ARGUMENTS,
    coefficients,
    float_sum,
    integer_sum,
    scaled,
    whole_multiples,
)
from accel_ros.stages.options import MAX_KERNEL, Type, Window, doubt_mixing, finite
from accel_ros.stages.units import in_units_of, keeps_units

PRESETS = {
    "gaussian": np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256,
    "box": np.ones((3, 3)) / 9,
    "sobel_x": np.outer([1.0, 2, 1], [-1, 0, 1]),
    "sobel_y": np.outer([-1.0, 0, 1], [1, 2, 1]),
    "laplacian": np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]),
    "sharpen": np.array([[0.0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
}


def _matrix(value: Value) -> np.ndarray:
    if not all(isinstance(row.data, list) for row in value.items()):
        raise value.error('"kernel" must be a list of rows, such as [[1, 2, 1]]')
    rows = [[finite(item) for item in row.items()] for row in value.items()]
    lengths = sorted({len(row) for row in rows})
    if len(lengths) > 1:
        raise value.error(f"the kernel's rows differ in length: {', '.join(map(str, lengths))}")
    if not (rows and 1 <= lengths[0] <= MAX_KERNEL and len(rows) <= MAX_KERNEL):
        raise value.error(f"a kernel is 1x1 to {MAX_KERNEL}x{MAX_KERNEL}, not {sum(lengths)}x{len(rows)}")
    return np.array(rows)


@stage
def convolve(
    image: Plane,
    *,
    kernel: Annotated[np.ndarray, _matrix] | None = None,
    preset: Annotated[np.ndarray, lambda value: PRESETS[value.choice(PRESETS)]] | None = None,
    border: Border = "reflect101",
    to: Type | None = None,
) -> Plane:
    """A correlation, anchored at the centre. A weight of zero ignores its pixel, even a NaN."""
    given = [weights for weights in (kernel, preset) if weights is not None]
    if len(given) != 1:
        raise InputError('give either "kernel" or "preset"')
    doubt_mixing(image, "filtering")
    result = _correlated(image, given[0], border, np.dtype(to or image.dtype))
    if abs(given[0].sum() - 1) < 0.1:  # The weights make a mean.
        return in_units_of(image, result)
    return result


def _correlated(image: Plane, weights: np.ndarray, border: Border, dtype: np.dtype) -> Plane:
    if image.dtype == np.uint8 and weights.any() and (exact := whole_multiples(weights)):
        return _in_integers(image, *exact, border, dtype)
    if factors := _factors(weights):
        return separable(image, *factors, border, dtype)
    places = list(zip(*np.nonzero(weights), strict=True))
    terms = dict(zip(places, coefficients(weights[weights != 0]), strict=True))
    height, width = weights.shape

    def total(at: Neighbours) -> Expr:
        # One long chain of additions would wait on itself, so a large kernel has a sum for each row.
        chains = (
            [places]
            if len(places) <= MAX_ARGUMENTS
            else [[p for p in places if p[0] == y] for y in range(height)]
        )
        sums = (
            float_sum((terms[y, x], at(int(x) - width // 2, int(y) - height // 2)) for y, x in chain)
            for chain in chains
        )
        return reduce(Expr.__add__, sums)

    source = image if image.dtype.kind == "f" else image.partial_stencil(lambda at: as_float(at(0, 0)), None)
    return source.stencil(total, border, dtype)


@stage
@keeps_units
def box(
    image: Plane, *, size: Window = (3, 3), border: Border = "reflect101", to: Type | None = None
) -> Plane:
    return convolve(image, kernel=np.full(size[::-1], 1 / (size[0] * size[1])), border=border, to=to)


@stage
def sobel(
    image: Plane,
    *,
    dx: Literal[0, 1, 2] = 0,
    dy: Literal[0, 1, 2] = 0,
    size: Literal[1, 3, 5, 7] = 3,
    border: Border = "reflect101",
    to: Type | None = None,
) -> Plane:
    """The derivative of order `dx` across and `dy` down. Negative values need a signed `to`."""
    if not dx + dy:
        raise InputError('give "dx" or "dy", the order of the derivative')

    def taps(order: int) -> np.ndarray:
        length = max(size, 3) if order else size
        start: np.ndarray = np.ones(1)
        return reduce(np.convolve, [[1, 1]] * (length - 1 - order) + [[-1, 1]] * order, start)

    return convolve(image, kernel=np.outer(taps(dy), taps(dx)), border=border, to=to)


def separable(image: Plane, down: np.ndarray, across: np.ndarray, border: Border, dtype: np.dtype) -> Plane:
    """Down the columns and then along the rows, in float32."""
    column, row = (
        list(
            zip(
                coefficients(weights[weights != 0]),
                (np.flatnonzero(weights) - len(weights) // 2).tolist(),
                strict=True,
            )
        )
        for weights in (down, across)
    )
    columns = image.partial_stencil(
        lambda at: float_sum((weight, at(0, dy)) for weight, dy in column), border
    )
    return columns.stencil(lambda at: float_sum((weight, at(dx, 0)) for weight, dx in row), border, dtype)


def centred(weights: np.ndarray) -> list[tuple[int, int]]:
    """Each integer weight that counts, with its distance from the centre."""
    return [(int(weight), n - len(weights) // 2) for n, weight in enumerate(weights) if weight]


def _in_integers(image: Plane, weights: np.ndarray, factor: float, border: Border, dtype: np.dtype) -> Plane:
    if _factors(weights):
        across = next(row for row in weights if row.any())
        across = across // np.gcd.reduce(across) * np.sign(across[across != 0][-1])
        down = centred(weights @ across // (across @ across))
        image = image.partial_stencil(
            lambda at: integer_sum((weight, at(0, dy)) for weight, dy in down), border
        )
        weights = across[None]
    terms = [
        (weight, dx, dy - len(weights) // 2) for dy, row in enumerate(weights) for weight, dx in centred(row)
    ]
    return image.stencil(
        lambda at: scaled(integer_sum((w, at(dx, dy)) for w, dx, dy in terms), factor, dtype), border, dtype
    )


def _factors(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The column and row whose product is `weights`, where two passes are less work than one."""
    if np.count_nonzero(weights) <= max(9, *weights.shape):
        return None
    y, x = np.unravel_index(np.abs(weights).argmax(), weights.shape)
    down, across = weights[:, x] / weights[y, x], weights[y]
    return (down, across) if np.allclose(np.outer(down, across), weights, rtol=3e-7, atol=0) else None
