"""Steps that run as one kernel, and what a schedule makes of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from accel_ros.pipeline.language.graph import Node
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.variable import Opaque, Variable


@dataclass(frozen=True)
class Tile:
    """The choices that `tune` measures. None leaves one to the schedule."""

    size: tuple[int, int] | None = None  # pixels across and down; a CPU's strips take only the height
    block: tuple[int, int] | None = None  # bytes across and rows down that one GPU work-item computes
    threads: int | None = None  # in a GPU's work-group


@dataclass(frozen=True)
class Generated:
    """A kernel called `fused`. It takes the sizes, the group's reads and writes, then any scratch."""

    source: str
    sizes: tuple[int, ...]
    groups: tuple[int, int]  # work-groups across and down
    threads: int
    summary: str
    scratch_bytes: int = 0
    sizes_by_value: bool = False  # or else in a buffer


@dataclass(frozen=True, eq=False)
class Group:
    """Planes that one kernel computes, or one step of opaque work, which may make any kind of variable."""

    steps: dict[Plane, Node]
    writes: tuple[Plane, ...]  # the steps that later groups or the caller need
    cut: str = ""  # why it did not join the group before it

    @cached_property
    def reads(self) -> tuple[Plane, ...]:
        return tuple(dict.fromkeys(s for plane in self.steps for s in plane.sources if s not in self.steps))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(self.steps.values()))

    @property
    def tile(self) -> tuple[int, int] | None:
        return next((node.tile for node in self.nodes if node.tile), None)

    @property
    def stages(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def name(self) -> str:
        return "+".join(self.stages)

    @property
    def opaque(self) -> Opaque | None:
        return self.writes[0].opaque

    @property
    def results(self) -> tuple[Variable, ...]:
        return self.opaque.outputs if self.opaque else self.writes

    @cached_property
    def sinks(self) -> tuple[Plane, ...]:
        """The step that fills each of `writes`: itself, or a copy of it if other steps here read it too."""
        inner = {source for plane in self.steps for source in plane.sources}
        return tuple(
            Plane(plane.format, (plane.tap(),), partial=plane.partial) if plane in inner else plane
            for plane in self.writes
        )

    @cached_property
    def computed(self) -> tuple[Plane, ...]:
        return tuple(dict.fromkeys([*self.steps, *self.sinks]))

    @cached_property
    def names(self) -> dict[Plane, str]:
        """For generated code. They leave out what the user named, so that equal work gives equal source."""
        names = {
            plane: f"{'in' if plane.table is None else 'table'}{n}" for n, plane in enumerate(self.reads)
        }
        for n, plane in enumerate(self.computed):
            names[plane] = f"{self.steps[plane].stage.name if plane in self.steps else 'copy'}{n}"
        return names

    def readers(self, source: Plane) -> list[Plane]:
        return [plane for plane in self.computed if source in plane.sources]
