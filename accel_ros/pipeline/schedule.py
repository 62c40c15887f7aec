"""A pipeline planned for inputs of given formats: its launches in order, and when each buffer is let go."""

from __future__ import annotations

from collections.abc import Sequence

from accel_ros.pipeline.fusion import planner
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.trace import Trace
from accel_ros.pipeline.launch import Launch
from accel_ros.runtime import DeviceArray, DeviceImage, Runtime


class Schedule:
    """`runtimes` has one for each `device` that a stage names. Inputs and outputs are on the one for None."""

    def __init__(self, traced: Trace, runtimes: dict[str | None, Runtime], fuse: bool) -> None:
        self.trace, self._home = traced, runtimes[None]
        groups = planner.plan(traced, {name: r.device.limits for name, r in runtimes.items()}, fuse)
        self.launches = self._side_by_side(
            [Launch(runtimes[group.nodes[0].device], group) for group in groups]
        )
        last_reader = {plane: launch for launch in self.launches for plane in launch.group.reads}
        kept = set(traced.outputs.values())
        self._finished = {
            launch: [
                plane for plane in launch.group.reads if last_reader[plane] is launch and plane not in kept
            ]
            for launch in self.launches
        }
        self._tables: dict[Plane, DeviceArray] = {}
        self._direct = len(traced.inputs) == len(self.launches) == len(traced.outputs) == len(runtimes) == 1

    def load(self, background: bool = False) -> Schedule:
        for launch in self.launches:
            launch.load(background)
            for plane in launch.group.reads:
                if plane.table is not None:
                    self._tables[plane] = launch.runtime.upload(plane.table)
        return self

    def __call__(self, images: Sequence[DeviceArray]) -> dict[str, DeviceArray]:
        """A buffer goes back to the pool once its last reader is queued, so the next launch can reuse it."""
        if self._direct:  # the bookkeeping below takes longer than a GPU's kernel
            (name,), (launch,), image = self.trace.outputs, self.launches, moved(images[0], self._home)
            return {name: launch([self._tables.get(plane, image) for plane in launch.group.reads])[0]}
        values = self._tables | dict(zip(self.trace.inputs.values(), images, strict=True))
        for launch in self.launches:
            results = launch([moved(values[plane], launch.runtime) for plane in launch.group.reads])
            values.update(zip(launch.group.writes, results, strict=True))
            for plane in self._finished[launch]:
                del values[plane]
        return {name: moved(values[plane], self._home) for name, plane in self.trace.outputs.items()}

    @property
    def peak_bytes(self) -> int:
        """The most device memory that a frame holds at once, inputs, tables and outputs included."""
        fixed = {
            plane for launch in self.launches for plane in launch.group.reads if plane not in self.trace.steps
        }
        live, peak = set(fixed), 0
        for launch in self.launches:
            live |= set(launch.group.writes)
            scratch = launch.code.scratch_bytes if launch.code else 0
            peak = max(peak, scratch + sum(plane.format.nbytes for plane in live))
            live -= set(self._finished[launch]) - fixed
        return peak

    def _side_by_side(self, launches: list[Launch]) -> list[Launch]:
        """A copy between devices waits for its source, so all that needs no such copy is queued first."""
        made_by = {plane: launch for launch in launches for plane in launch.group.writes}
        copies: dict[Launch, int] = {}
        for launch in launches:
            makers = [made_by[plane] for plane in launch.group.reads if plane in made_by]
            copies[launch] = max((copies[m] + (m.runtime is not launch.runtime) for m in makers), default=0)
        # At equal depth the home device goes last: reading an input waits for its work on that input.
        return sorted(launches, key=lambda launch: (copies[launch], launch.runtime is self._home))


def moved(array: DeviceArray, runtime: Runtime) -> DeviceArray:
    if array.runtime is runtime:
        return array
    copy = runtime.upload(array.runtime.memory.read(array))
    return DeviceImage(runtime, copy.lease, array.format) if isinstance(array, DeviceImage) else copy
