"""Launches a kernel that takes images or samplers."""

from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from accel_ros.runtime.sampling import Sampler, Texels

_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
_create_image = getattr(cl, "create_image", cl.Image)  # the first came with pyopencl 2024.3


class Images:
    """One kernel's images and samplers. Its launches run in order, so each can use them again."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._made: dict[int, tuple[object, Any]] = {}  # by position: a description, and the object

    def around(self, queue: Any, values: Sequence[Any], launch: Callable[[list[Any]], None]) -> None:
        """Copies arrays to images, launches with those, and copies back the images that may be written."""
        given = [self._for_driver(position, value) for position, value in enumerate(values)]
        images = [pair for pair in zip(values, given, strict=True) if isinstance(pair[0], Texels)]
        for texels, image in images:  # also one that is only written, of which the kernel may write a part
            queue.last = cl.enqueue_copy(queue, image, texels.buffer, wait_for=queue.after, **_whole(texels))
        launch(given)
        for texels, image in images:
            if texels.written:
                queue.last = cl.enqueue_copy(queue, texels.buffer, image, **_whole(texels))

    def _for_driver(self, position: int, value: Any) -> Any:
        if isinstance(value, Sampler):
            return self._kept(position, value, lambda: self._sampler(value))
        if isinstance(value, Texels):
            description = (value.size, value.channels, value.dtype, value.normalised)
            return self._kept(position, description, lambda: self._image(value))
        return value

    def _kept(self, position: int, description: object, make: Callable[[], Any]) -> Any:
        if position not in self._made or self._made[position][0] != description:
            self._made[position] = (description, make())
        return self._made[position][1]

    def _sampler(self, sampler: Sampler) -> cl.Sampler:
        addressing = getattr(cl.addressing_mode, sampler.addressing.upper())
        filter = getattr(cl.filter_mode, sampler.filter.upper())
        return cl.Sampler(self._context, sampler.normalised, addressing, filter)

    def _image(self, texels: Texels) -> cl.Image:
        bits = 8 * texels.dtype.itemsize
        if texels.dtype.kind == "f":
            element = "FLOAT" if bits == 32 else "HALF_FLOAT"
        elif texels.normalised:
            element = f"UNORM_INT{bits}" if texels.dtype.kind == "u" else f"SNORM_INT{bits}"
        else:
            element = f"UNSIGNED_INT{bits}" if texels.dtype.kind == "u" else f"SIGNED_INT{bits}"
        format = cl.ImageFormat(_ORDERS[texels.channels], getattr(cl.channel_type, element))
        return _create_image(self._context, cl.mem_flags.READ_WRITE, format, shape=texels.size)


def _whole(texels: Texels) -> dict[str, Any]:
    return {"offset": 0, "origin": (0,) * len(texels.size), "region": texels.size}
