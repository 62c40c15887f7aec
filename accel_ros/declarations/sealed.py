"""JSON files for the C++ library: the first line has the format, and the SHA-256 of every byte after it."""

import hashlib
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

FORMAT = 1


def seal(members: Mapping[str, Any]) -> bytes:
    """The first member fills the second line, so that a reader can look at it alone."""
    (name, value), *others = _finite(members).items()
    parts = [f'"{name}": {json.dumps(value)}']
    parts += [f'"{name}": {json.dumps(value, indent=1)}' for name, value in others]
    rest = (",\n".join(parts) + "}\n").encode()
    return f'{{"format": {FORMAT}, "sha256": "{hashlib.sha256(rest).hexdigest()}",\n'.encode() + rest


def _finite(value: Any) -> Any:
    """JSON has no infinity, so the largest double stands for it. NaN becomes YAML's word for it."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return ".nan" if math.isnan(value) else math.copysign(sys.float_info.max, value)
