"""Reads calibration files: ROS YAML and INI, a CameraInfo as JSON or YAML, and OpenCV's and PCL's own."""

import logging
import re
from difflib import get_close_matches
from pathlib import Path
from xml.etree import ElementTree

from accel_ros.declarations import document
from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.camera import Calibration

log = logging.getLogger(__name__)

# What each part is called, in lower case and without underscores or spaces.
_NAMES = {
    "k": ("cameramatrix", "cameramat", "mtx", "k"),
    "d": ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d"),
    "r": ("rectificationmatrix", "rectification", "r"),
    "p": ("projectionmatrix", "projection", "p"),
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "size": ("resolution", "cameraresolution", "imagesize"),
    "model": ("distortionmodel",),
    "fisheye": ("fisheyemodel",),
    "binning_x": ("binningx",),
    "binning_y": ("binningy",),
    "roi": ("roi",),
}
_PARTS = {name: part for part, names in _NAMES.items() for name in names}
_REGION = ("x_offset", "y_offset", "width", "height")
_TRANSLATIONS = {"t", "tvec", "tvecs", "translation"}
_LIKE_DISTORTION = re.compile(r"dist|coef|radial|tangential|(^|[._])(kc|[kpd]_?[0-9]+)$", re.IGNORECASE)
_MAX_KEYS = 2000
_COUNTS = {"k": 9, "r": 9, "p": 12, "size": 2}


def read(path: Path | str) -> Calibration:
    """The layout is told from the content, whatever the file is called."""
    name = str(path)
    text = document.read_text(Path(path)).replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip().startswith("<"):
        return _interpret(_xml(text, name), foreign=True)
    if re.search(r"^[ \t]*\[image\]", text, re.MULTILINE | re.IGNORECASE):
        return _interpret(_ini(text, name))
    # OpenCV's first line is not YAML. JSON is, but for tabs and OpenCV's comments.
    # `ros2 topic echo` ends a message with ---.
    text, opencv = re.subn(r"^%YAML:.*", "", text, flags=re.MULTILINE)
    if text.lstrip().startswith("{"):
        text = re.sub(r"^ *//.*", "", text.replace("\t", " "), flags=re.MULTILINE)
    text = re.sub(r"^---\s*\Z", "", text, flags=re.MULTILINE)
    return _interpret(document.parse(text, name), foreign=bool(opencv) or "opencv-matrix" in text)


def warn_if_doubtful(camera: Calibration, source: str) -> None:
    if camera.model == "plumb_bob" and len(camera.d) == 4 and any(camera.d):
        log.warning(
            f"{source} says plumb_bob but has four coefficients, as a fisheye calibration does. "
            "It is read as plumb_bob; if the lens is a fisheye, set distortion_model to equidistant."
        )


def _parts(root: Value, foreign: bool) -> dict[str, Value]:
    """`foreign` files hold whatever keys their author chose, so a near miss there is no misspelling."""
    if len(root.mapping()) > _MAX_KEYS:
        raise root.error(f"this is not a camera calibration: it has over {_MAX_KEYS} keys")
    parts: dict[str, Value] = {}
    for key, value in root.mapping().items():
        name = re.sub(r"[_ ]", "", key.lower())
        if name in _PARTS and value.data is not None:
            if (first := parts.setdefault(_PARTS[name], value)).plain() != value.plain():
                raise value.error(f'"{key}" contradicts "{first.key}" (at {first.place}); keep one of them')
        elif name not in _PARTS and not foreign and get_close_matches(name, _PARTS, cutoff=0.85):
            raise value.error(f'unknown key "{key}"; check its spelling')
    if "k" not in parts:
        raise root.error(
            "this is not a camera calibration in ROS's or OpenCV's layout: no camera_matrix or K"
        )
    if "d" not in parts:
        _expect_no_distortion(root)
    keys = set(map(str.lower, root.mapping()))
    if "r" in keys and "r" in parts and keys & _TRANSLATIONS and "p" not in parts:
        rotation = parts.pop("r")
        log.warning(
            f"{rotation.place} has R beside a translation and no P, so it is taken for the camera's pose and "
            "left out. If it is the rectification, call it rectification_matrix."
        )
    return parts


def _expect_no_distortion(root: Value) -> None:
    """Coefficients under a name that we do not know must not pass for a perfect lens."""
    for key, value in root.mapping().items():
        if _LIKE_DISTORTION.search(key) and isinstance(value.data, list | dict | float):
            raise value.error(
                f'"{key}" may be the distortion; list its numbers as distortion_coefficients or D'
            )
    log.warning(f"{root.place} has no distortion_coefficients or D, so the lens is taken to have none")


def _interpret(root: Value, foreign: bool = False) -> Calibration:
    parts = _parts(root, foreign)
    k, d, r, p, size = (_numbers(parts.get(part), _COUNTS.get(part)) for part in ("k", "d", "r", "p", "size"))
    sides = size or _integers(parts, "width", "height")
    width, height = (document.wrap(side, root.place, "size").integer() for side in sides)
    across, down = _integers(parts, "binning_x", "binning_y")
    region = parts["roi"].fields(optional=(*_REGION, "do_rectify")) if "roi" in parts else {}
    x, y, columns, rows = _integers(region, *_REGION)
    model = _model(parts, len(d))
    try:
        camera = Calibration(
            width, height, k, d, r, p, model, (across or 1, down or 1), (x, y, columns, rows)
        )
    except InputError as error:
        raise root.error(str(error)) from None
    if "model" in parts:
        warn_if_doubtful(camera, parts["model"].place)
    return camera


def _model(parts: dict[str, Value], coefficients: int) -> str:
    if "model" in parts:
        return parts["model"].text()
    if "fisheye" in parts:
        switch = parts["fisheye"]
        is_on = switch.boolean() if isinstance(switch.data, bool | str) else switch.integer()
        if is_on:
            return "equidistant"
    elif coefficients == 4:
        log.warning(
            f"{parts['d'].place} has four coefficients and names no model. It is read as equidistant, which "
            "OpenCV's fisheye calibration writes; if the lens is no fisheye, add distortion_model: plumb_bob."
        )
        return "equidistant"
    return "rational_polynomial" if coefficients > 5 else "plumb_bob"


def _integers(values: dict[str, Value], *keys: str) -> list[int]:
    return [values[key].integer() if key in values else 0 for key in keys]


def _numbers(matrix: Value | None, count: int | None) -> tuple[float, ...]:
    """A list, a list of rows, or a mapping whose `data` is either."""
    if matrix is None:
        return ()
    fields = matrix.mapping() if isinstance(matrix.data, dict) else {}
    numbers = tuple(item.number() for row in fields.get("data", matrix).items() for item in row.one_or_more())
    if count not in (None, len(numbers)):
        raise matrix.error(f'"{matrix.key}" has {len(numbers)} numbers, not {count}')
    rows, columns = _integers({key: n for key, n in fields.items() if type(n.data) is int}, "rows", "cols")
    if count is None and any(numbers) and rows * columns not in (0, len(numbers)):
        raise matrix.error(
            f'"{matrix.key}" has {len(numbers)} numbers, but rows and cols say {rows * columns}'
        )
    return numbers


def _ini(text: str, name: str) -> Value:
    """Videre's layout: a line with a name, then lines of numbers."""
    entries: dict[str, Value] = {}
    numbers: list[Value] | None = None
    for index, raw in enumerate(text.split("\n"), 1):
        line = re.split("[#;]", raw)[0].strip()
        place = f"{name}:{index}"
        if not line or line.startswith("["):
            continue
        # A row that starts with a word, such as nan, is no name: that would leave its matrix empty.
        is_row = numbers == [] and re.match(r"(?i)(nan|inf)\b|\S+\s+[-+.0-9]", line)
        if numbers is None or (line[0].isalpha() and not is_row):
            if line in entries:
                raise InputError(f'{place}: a second "{line}"; give each camera a file of its own')
            numbers = []
            entries[line] = Value(numbers, place, key=line)
        else:
            numbers += _words(line, place)
    for key, value in entries.items():
        if len(value.data) == 1:
            entries[key] = value.items()[0]
    return Value(entries, name)


def _xml(text: str, name: str) -> Value:
    """OpenCV's storage, or the <rgb> and <depth> elements that PCL writes side by side."""
    try:
        root = ElementTree.fromstring("<all>" + re.sub(r"<\?xml.*?\?>", "", text, count=1) + "</all>")
    except ElementTree.ParseError as error:
        raise InputError(f"{name}:{error.position[0]}: not valid XML") from None
    if (depth := root.find("depth")) is not None:
        keys = [f"{part}_{axis}" for part in ("focal_length", "principal_point") for axis in "xy"]
        found = Value({e.tag: word for e in depth for word in _words(e.text or "", name)}, name)
        fields = found.fields(keys, ["z_multiplication_factor"])
        fx, fy, cx, cy = (fields[key].number() for key in keys)
        return document.wrap({"k": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "d": []}, name)
    words = {
        e.tag: _words(e.findtext("data") or e.text or "", name) for e in root.iterfind("opencv_storage/*")
    }
    return Value({tag: w[0] if len(w) == 1 else Value(w, name, key=tag) for tag, w in words.items()}, name)


def _words(text: str, place: str) -> list[Value]:
    return [Value(float(w) if document.FLOAT.fullmatch(w) else w, place, spelling=w) for w in text.split()]
