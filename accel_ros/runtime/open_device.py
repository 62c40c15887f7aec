"""A device that is open: all that arrays and kernels need of the runtime which is built on them."""

from collections.abc import Callable

from accel_ros.runtime.devices import DRIVERS, Device
from accel_ros.runtime.memory import Memory
from accel_ros.runtime.pool import Lease
from accel_ros.runtime.queues import Queues


class OpenDevice:
    def __init__(
        self, device: Device, strict: bool, pool_cap: int | None, deadline: float | None, profile: bool
    ) -> None:
        self.device = device
        self.strict = strict
        self.deadline = deadline
        self.driver = DRIVERS[device.api](device)
        self.context = self.driver.context
        self.queues = Queues(self.driver, device, deadline, profile)
        if pool_cap is None:
            pool_cap = min(device.memory // 4, 2 << 30)
        self.memory = Memory(self.driver, device, self.queues, pool_cap)

    def lease(self, nbytes: int) -> Lease:
        """The memory for a new array. Subclasses may give other memory."""
        return self.memory.take(nbytes)

    @property
    def lease_for_kernels(self) -> Callable[[int], Lease]:
        """The same for memory that the host will not read. An integrated GPU caches only its own."""
        if self.device.works_in_host_memory and not self.driver.zero_copy:
            return self.memory.pool.take
        return self.lease

    def finish(self) -> None:
        """Waits for all queued work."""
        self.queues.finish()
