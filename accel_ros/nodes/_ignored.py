"""Warns of the parameters that upstream's nodes have and their stand-ins do not."""

import re

from accel_ros.ros import AcceleratedNode

# What to do in place of upstream's parameters, by a pattern of their names.
_ADVICE = {
    r"max_queue_size": 'set "queue_size"',
    r"use_indices|(transient_local|latched)_indices|approximate_sync": "the whole cloud is filtered",
    r"max_pixels": "any image up to 32,768 pixels a side is taken",
    r".*\.jpeg_quality": 'set "jpeg_quality"',
    r".*\.format": 'set "compressed_format"',
    r".*\.(compressed|compressedDepth|theora|zstd|ffmpeg)\..*": "the transports have no such setting here",
    r".*\.(enable|disable)_pub_plugins": "a compressed topic costs nothing until someone listens",
}


def warn_of_ignored_parameters(node: AcceleratedNode) -> None:
    """Call it once the node has declared its own."""
    for name in node.unused_parameters():
        advice = [text for pattern, text in _ADVICE.items() if re.fullmatch(pattern, name)]
        if advice:
            node.get_logger().warning(f'the parameter "{name}" is ignored; {advice[0]}')
