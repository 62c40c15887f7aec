"""Opens the device for a node, or for all the nodes of a container."""

from pathlib import Path

from accel_ros.errors import DeviceError
from accel_ros.runtime import Runtime
from accel_ros.runtime.interop.sharing import Sharing
from accel_ros.runtime.trace import Trace


class Engine:
    """A runtime with its shareable memory and its trace. Unless `strict`, a missing device gives way."""

    def __init__(self, device: str, strict: bool, deadline: float, trace: str) -> None:
        self.fallback = ""
        selectors = [device] if strict else [device, "auto", "cpu"]
        for attempt, selector in enumerate(selectors, 1):
            try:
                self.runtime = Runtime(selector, strict=strict, deadline=deadline, profile=bool(trace))
                break
            except DeviceError as error:
                if attempt == len(selectors):
                    raise
                self.fallback = self.fallback or str(error)
        self.sharing = Sharing(self.runtime)
        self.trace = Trace(Path(trace)) if trace else None
        if self.trace is not None:
            self.trace.watch(self.runtime)

    def close(self) -> None:
        if self.trace is not None:
            self.trace.close()
