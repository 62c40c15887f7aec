"""Tells a bag from other files and folders, which must work where rosbags is not installed."""

from pathlib import Path

from accel_ros.formats import images


def is_storage(path: Path) -> bool:
    return path.name.endswith((".mcap", ".db3", ".mcap.zstd", ".db3.zstd")) and not path.name.startswith(".")


def is_bag(path: Path) -> bool:
    """A recorder that was killed leaves a folder with no metadata.yaml."""
    if not path.is_dir():
        return is_storage(path)
    metadata = path / "metadata.yaml"
    if metadata.is_file() and b"rosbag2_bagfile" in metadata.read_bytes():
        return True
    files = list(path.iterdir())
    return any(map(is_storage, files)) and not any(file.suffix.lower() in images.SUFFIXES for file in files)
