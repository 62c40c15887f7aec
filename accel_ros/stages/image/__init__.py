"""The image stages. Importing this registers them, as another package's module would."""

from accel_ros.stages.image import (  # noqa: F401
    arithmetic,
    canny,
    colour,
    contrast,
    convolve,
    debayer,
    gaussian,
    geometry,
    masks,
    measures,
    rank,
    rectify,
    resize,
    tone,
    warp,
)
