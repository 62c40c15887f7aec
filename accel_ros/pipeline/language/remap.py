"""The one step that a schedule knows by name, because a camera's graph spends most of its time in it."""

from dataclasses import dataclass

from accel_ros.pipeline.language.plane import Plane


@dataclass(eq=False)
class Remap(Plane):
    """A bilinear remap of 8-bit pixels with three or four channels, from two tables.

    The int32 table says where each pixel's 2x2 source starts. The uint8 table has the weights of that
    source's left and right columns and top and bottom rows, in 32nds. The sum is rounded half up.
    `results` hold the same arithmetic, so a schedule may treat this as any other step.
    """
