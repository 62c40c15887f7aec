"""Any declared kernel as a stage."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from accel_ros.declarations.document import Value
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.plane import Opaque
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.stages.options import Encoding, Side

SIZES = ("width", "height", "channels")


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
    """
    source = image.format
    format = Format.image(width or source.width, height or source.height, encoding or source.encoding)
    scalars = [getattr(source, value) if isinstance(value, str) else value for value in arguments]

    def bind(runtime: Runtime) -> Callable[..., DeviceArray]:
        call = runtime.kernel(kernel)

        def run(*inputs: DeviceArray) -> DeviceArray:
            out = runtime.empty_image(format)
            call(
                *inputs, out, *scalars, global_size=out.size if range == "values" else (out.width, out.height)
            )
            return out

        return run

    camera = image.camera if format.shape[:2] == source.shape[:2] else None
    return Plane(
        format, opaque=Opaque((image, *more), bind, lambda device: [f"the kernel {kernel}"]), camera=camera
    )
