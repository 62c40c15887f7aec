"""Finds the files of several folders that belong together."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from accel_ros.errors import InputError
from accel_ros.files import in_counting_order

log = logging.getLogger(__name__)

Listing = dict[Path, Path]  # each file of a folder, by its path below that folder


def pair(listings: Sequence[Listing]) -> tuple[list[list[Path]], list[Path]]:
    """Groups of one file from each folder, and the files that have no partner."""
    groups = max((_by(keys, listings) for keys in (_names, _stems, _numbers)), key=len)
    if not groups:
        groups = _in_order(listings)
    paired = {(folder, path) for group in groups for folder, path in enumerate(group)}
    files = [(folder, path) for folder, listing in enumerate(listings) for path in listing.values()]
    return groups, [path for folder, path in files if (folder, path) not in paired]


def _by(keys: Callable[[Listing], Sequence[object]], listings: Sequence[Listing]) -> list[list[Path]]:
    """No groups if the keys do not tell a folder's files apart."""
    keyed = [dict(zip(keys(listing), listing.values(), strict=True)) for listing in listings]
    if list(map(len, keyed)) != list(map(len, listings)):
        return []
    return [[files[name] for files in keyed] for name in keyed[0] if all(name in files for files in keyed)]


def _names(listing: Listing) -> Sequence[object]:
    return list(listing)


def _stems(listing: Listing) -> Sequence[object]:
    return [path.with_suffix("") for path in listing]


def _numbers(listing: Listing) -> Sequence[object]:
    """The longest number of each name, or the last of several as long: cam0_0012.png is frame 12.

    A number that every name has in the same place, such as a date or an image's size, is passed over.
    """
    found = [re.findall(r"[0-9]+(?:\.[0-9]+)?", path.stem) for path in listing]
    constant = [place for place, column in enumerate(zip(*found, strict=False)) if len(set(column)) == 1]
    keys: list[object] = []
    for path, numbers in zip(listing, found, strict=True):
        varying = [number for place, number in enumerate(numbers) if place not in constant]
        if numbers:
            keys.append((path.parent, max(reversed(varying or numbers), key=len).lstrip("0")))
        else:
            keys.append(path)
    return keys


def _in_order(listings: Sequence[Listing]) -> list[list[Path]]:
    counts = [len(listing) for listing in listings]
    if len(set(counts)) > 1:
        raise InputError(
            f"the folders share no file name or number, and hold {' and '.join(map(str, counts))} files; "
            "give the files that belong together one name"
        )
    ordered = [sorted(listing.values(), key=in_counting_order) for listing in listings]
    groups = [list(group) for group in zip(*ordered, strict=True)]
    first = " with ".join(map(str, groups[0]))
    log.warning(f"the folders share no file name or number, so they pair in order: {first}, and so on")
    return groups
