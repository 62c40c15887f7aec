"""Takes a result's memory over from the node, so that nothing writes to it while subscribers read it."""

import threading

from accel_ros.runtime import DeviceArray
from accel_ros.runtime.pool import Block, Lease

_lock = threading.Lock()  # two nodes may publish an input that they share


class _Sublet:
    """Stands between the node's lease and the pool. The block goes on to the pool when `lease` ends."""

    def __init__(self, node_lease: Lease) -> None:
        self.lease = Lease(node_lease.block, node_lease.release)
        self.returned = False

    def __call__(self, _block: Block) -> None:
        self.returned = True


class Claim:
    """The node gives an array up as it would to the pool: by the end of its lease.

    A node that keeps its result may write to it again, so subscribers then get a copy. They get one too of
    memory that is not a pool's, such as another library's or part of a larger array, whose owner is unknown.
    """

    def __init__(self, array: DeviceArray) -> None:
        with _lock:
            if not isinstance(array.lease.release, _Sublet):
                array.lease.release = _Sublet(array.lease)
            self._sublet = array.lease.release
        self._array = DeviceArray(array.runtime, self._sublet.lease, array.shape, array.dtype)

    def array(self) -> DeviceArray:
        """The array or its copy. Call this when `process` has returned, and its result is forgotten."""
        if self._sublet.returned and self._array.block.pooled:
            return self._array
        return self._array.copy()
