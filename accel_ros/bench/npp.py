"""NVIDIA's NPP, as a peer, on rgb8 images that stay on the device. Each operation returns its launcher."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import Structure, byref, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from accel_ros.errors import AccelError

_REPLICATE, _LINEAR, _MASK_5X5 = 2, 2, 201


class _Pair(Structure):
    _fields_ = (("x", c_int), ("y", c_int))


class _Rect(Structure):
    _fields_ = (("corner", _Pair), ("size", _Pair))


class _Context(Structure):
    _fields_ = (
        ("stream", c_void_p),
        *((name, c_int) for name in ("device", "processors", "threads_per_processor", "threads_per_block")),
        ("shared_memory", c_size_t),
        *((name, c_int) for name in ("major", "minor", "flags", "reserved")),
    )


class CudaImage:
    def __init__(self, cuda: ctypes.CDLL, array: np.ndarray) -> None:
        self._cuda, self.like, self.pointer = cuda, np.ascontiguousarray(array), c_void_p()
        _check(cuda.cudaMalloc(byref(self.pointer), c_size_t(array.nbytes)))
        _check(cuda.cudaMemcpy(self.pointer, self.like.ctypes, c_size_t(array.nbytes), 1))
        self.step, self.size = self.like.strides[0], _Pair(array.shape[1], array.shape[0])
        self.whole = _Rect(_Pair(0, 0), self.size)

    def download(self) -> np.ndarray:
        out = np.empty_like(self.like)
        _check(self._cuda.cudaMemcpy(out.ctypes, self.pointer, c_size_t(out.nbytes), 2))
        return out

    def __del__(self) -> None:
        self._cuda.cudaFree(self.pointer)


class Npp:
    """Raises OSError where the CUDA toolkit is not installed."""

    def __init__(self) -> None:
        self._cuda, _, self._filters, self._geometry = map(_library, ("cudart", "nppc", "nppif", "nppig"))
        self._context = _Context(None, 0, *map(self._attribute, (16, 39, 1, 8, 75, 76)))

    def waited(self, *launchers: Callable[[], None]) -> Callable[[], None]:
        def work() -> None:
            for launch in launchers:
                launch()
            self._cuda.cudaDeviceSynchronize()

        return work

    def upload(self, array: np.ndarray) -> CudaImage:
        return CudaImage(self._cuda, array)

    def correlate(self, source: CudaImage, out: CudaImage, kernel: CudaImage) -> Callable[[], None]:
        """`kernel` is float32, and already turned by half a circle, since NPP convolves."""
        anchor = _Pair(kernel.size.x // 2, kernel.size.y // 2)
        function = self._filters.nppiFilterBorder32f_8u_C3R_Ctx
        return self._call(function, *_filtering(source, out), kernel.pointer, kernel.size, anchor, _REPLICATE)

    def gaussian(self, source: CudaImage, out: CudaImage) -> Callable[[], None]:
        """NPP's fixed 5x5 Gaussian, its fastest."""
        function = self._filters.nppiFilterGaussBorder_8u_C3R_Ctx
        return self._call(function, *_filtering(source, out), _MASK_5X5, _REPLICATE)

    def remap(self, source: CudaImage, out: CudaImage, x: CudaImage, y: CudaImage) -> Callable[[], None]:
        images = (
            source.pointer,
            source.size,
            source.step,
            source.whole,
            x.pointer,
            x.step,
            y.pointer,
            y.step,
        )
        return self._call(
            self._geometry.nppiRemap_8u_C3R_Ctx, *images, out.pointer, out.step, out.size, _LINEAR
        )

    def resize(self, source: CudaImage, out: CudaImage) -> Callable[[], None]:
        images = (
            part for image in (source, out) for part in (image.pointer, image.step, image.size, image.whole)
        )
        return self._call(self._geometry.nppiResize_8u_C3R_Ctx, *images, _LINEAR)

    def _call(self, function: Callable[..., int], *arguments: object) -> Callable[[], None]:
        return lambda: _check(function(*arguments, self._context))

    def _attribute(self, number: int) -> int:
        value = c_int()
        _check(self._cuda.cudaDeviceGetAttribute(byref(value), number, 0))
        return value.value


def _filtering(source: CudaImage, out: CudaImage) -> tuple[object, ...]:
    return source.pointer, source.step, source.size, _Pair(0, 0), out.pointer, out.step, out.size


def _library(name: str) -> ctypes.CDLL:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return ctypes.CDLL(str(next(toolkit.glob(f"lib*/lib{name}.so*"), f"lib{name}.so")))


def _check(status: int) -> None:
    if status:
        raise AccelError(f"CUDA or NPP failed with status {status}")
