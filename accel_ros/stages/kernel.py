"""Any declared kernel as a stage."""

from typing import Annotated, Any, Literal

from accel_ros.declarations.document import Value
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.runtime import DeviceArray
from accel_ros.stages.options import Encoding, Side

SIZES = ("width", "height", "channels")
SLOW_ON_A_CPU = (
    "a CPU runs a work-item for each value or pixel with no vectors, which can be a hundred times slower "
    "than a built-in stage or one in the stage language"
)


def _scalars(value: Value) -> tuple[Any, ...]:
    """Numbers, lists of them for vectors, and the names of the first input's sizes."""
    return tuple(item.choice(SIZES) if isinstance(item.data, str) else item.plain() for item in value.items())


@stage
def kernel(
    image: Plane,
    *more: Plane,
    kernel: str,
    arguments: Annotated[tuple[Any, ...], _scalars] = (),
    range: Literal["values", "pixels"] = "values",
    encoding: Encoding | None = None,
    width: Side | None = None,
    height: Side | None = None,
) -> Plane:
    """Calls `kernel(inputs..., output, arguments...)`. By default the output is like the first input.

    It has a work-item for each of the output's values, or with `range: pixels` one for each (x, y).
    The output starts as zeros.
    """
    source = image.format
    inputs = (image, *more)
    format = Format.image(width or source.width, height or source.height, encoding or source.encoding)
    result = Plane(format, camera=image.camera if format.shape[:2] == source.shape[:2] else None)
    scalars = [getattr(source, value) if isinstance(value, str) else value for value in arguments]
    size = (format.nbytes // format.dtype.itemsize,) if range == "values" else (format.width, format.height)

    def record(work: Work) -> None:
        loaded = work.runtime.kernel(kernel)
        work.details.append(f"the kernel {kernel}")
        if loaded.program.caller is not None:  # Halide's own host code launches its kernels

            def call(*arrays: DeviceArray) -> None:
                loaded(*arrays, *scalars, global_size=size)

            work.call(call, inputs, (result,))
            return
        if work.limits.schedule == "cpu":
            work.details.append(f"warning: {SLOW_ON_A_CPU}")
        group = loaded.entry.work_group_size or (1, 1)
        rounded = tuple(items + -items % side for items, side in zip(size, group, strict=False))
        work.zero(result)  # or what the kernel leaves unwritten would be an earlier frame's
        work.launch(kernel, None, *inputs, result, *scalars, global_size=rounded)

    return made_by(record, inputs, result)
