"""Adds two vectors on the best device: `ros2 run vector_add vadd`."""

import numpy as np

from accel_ros import Runtime


def main() -> int:
    a, b = np.random.default_rng().random((2, 1_000_000), np.float32)
    runtime = Runtime()
    vadd = runtime.kernel("vector_add/vadd")
    total = runtime.empty(a.shape, a.dtype)
    vadd(runtime.upload(a), runtime.upload(b), total, global_size=a.shape)
    wrong = np.count_nonzero(total.download() != a + b)
    print(f"{a.size} sums on {runtime.device}, from {vadd.origin}: {wrong} wrong")
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
