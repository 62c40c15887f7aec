"""What the stand-ins for stereo_image_proc's two nodes share."""

from accel_ros.nodes._image import ImageNode

APPROXIMATE_SLOP = 0.1  # seconds, where stereo_image_proc has no limit


def declare_slop(node: ImageNode) -> float:
    """Declares the parameters for pairing, and returns the seconds that stamps may differ by."""
    approximate = node.parameter("approximate_sync", False, "Pair the nearest stamps", fixed=True)
    tolerance = node.parameter(
        "approximate_sync_tolerance_seconds",
        0.0,
        f"What they may then differ by; 0 for {APPROXIMATE_SLOP}",
        bounds=(0, 60),
        fixed=True,
    )
    node.log_defaults("stereo_image_proc", queue_size=5)
    if not approximate:
        return 0.0
    return tolerance or APPROXIMATE_SLOP
