"""The image stages. Importing this registers them, as another package's module would."""

from accel_ros.stages.image import (  # noqa: F401
    arithmetic,
    colour,
    convolve,
    debayer,
    gaussian,
    geometry,
    rank,
    rectify,
    resize,
)
