"""Keeps the tile that `tune` found best for a group on a device."""

import hashlib
import json
import logging
from dataclasses import asdict
from pathlib import Path

from accel_ros.files import cache_folder, write_atomically
from accel_ros.pipeline.codegen.group import Group, Tile
from accel_ros.runtime.devices import Device

FORMAT = 1
log = logging.getLogger(__name__)


def stored(device: Device, group: Group) -> Tile:
    path = _path(device, group)
    try:
        data = json.loads(path.read_text())
        size, block = (data[key] and (int(data[key][0]), int(data[key][1])) for key in ("size", "block"))
        threads = data["threads"] and int(data["threads"])
        if data["format"] == FORMAT and all(n >= 1 for n in (*(size or ()), *(block or ()), threads or 1)):
            return Tile(size, block, threads)
    except FileNotFoundError:
        return Tile()
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        pass
    log.warning("%s is unreadable, so the default schedule is used; run `accel-ros tune` again", path)
    return Tile()


def store(device: Device, group: Group, tile: Tile) -> Path:
    path = _path(device, group)
    write_atomically(path, json.dumps({"format": FORMAT, **asdict(tile)}).encode())
    return path


def _path(device: Device, group: Group) -> Path:
    """The key is the shape of the work, so a result outlives a change of coefficients."""
    work = [
        (group.names[p], p.format.shape, p.dtype.name, len(p.order)) for p in (*group.reads, *group.computed)
    ]
    key = hashlib.sha256(repr((device.fingerprint, device.compute_units, work)).encode()).hexdigest()
    return cache_folder() / "tuning" / f"{key[:32]}.json"
