import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def photo(samples):
    """`photo(encoding)`: a real scene, 741x500, so that rows are not a whole number of vectors."""
    bgr = cv2.imread(str(samples / "stereo/motorcycle_left.png"))

    def in_encoding(encoding):
        channels = {"mono": 1, "rgb": 3, "bgr": 3, "bgra": 4, "rgba": 4}.get(encoding.rstrip("816")) or int(
            encoding[-1]
        )
        image = {1: bgr[..., 1], 3: bgr, 4: np.dstack([bgr, bgr[::-1, :, 0]])}[channels]
        if encoding.startswith("32F"):
            return image / np.float32(255)
        if encoding.startswith("16S"):
            return image.astype(np.int16) * 100 - 12000
        return np.ascontiguousarray(image.astype(np.uint16) * 257 if "16" in encoding else image)

    return in_encoding
