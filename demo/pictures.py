"""The demo's generated scene, and a way to show pictures side by side."""

import cv2
import numpy as np

CAPTION = 28  # rows


def discs() -> np.ndarray:
    """Coloured discs over a chequered floor."""
    y, x = np.mgrid[:720, :1280]
    depth = 900 / np.maximum(y - 280, 1)
    floor = (np.floor(depth) + np.floor((x - 640) * depth / 500)) % 2
    image = np.where((y > 330)[..., None], 90 + 90 * floor[..., None], (120, 170, 230) + y[..., None] // 20)
    for across, down, radius, colour in [
        (300, 400, 130, (220, 70, 50)),
        (680, 330, 80, (240, 200, 60)),
        (1000, 450, 160, (50, 150, 110)),
    ]:
        distance = np.hypot(x - across, y - down) / radius
        image = np.where((distance < 1)[..., None], colour * (1 - 0.4 * distance**2)[..., None], image)
    return image.clip(0, 255).astype(np.uint8)


def side_by_side(parts: dict[str, np.ndarray], height: int) -> np.ndarray:
    """One rgb8 picture of 8-bit grey or rgb8 ones, each scaled to `height` and captioned with its key."""
    columns = []
    for caption, part in parts.items():
        width = part.shape[1] * height // part.shape[0]
        column = np.full((height + CAPTION, width + 4, 3), 255, np.uint8)
        column[:height, 2:-2] = np.atleast_3d(cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA))
        cv2.putText(
            column, caption, (4, height + 19), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA
        )
        columns.append(column)
    return np.hstack(columns)
