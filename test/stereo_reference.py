"""Stereo matching as docs/stereo.md describes it, in plain NumPy and OpenCV."""

import cv2
import numpy as np

UNKNOWN = -32768  # in sixteenths of a pixel


def extended(image, first, count):
    """`count` columns from `first` on, of an image whose sides repeat."""
    return image[:, np.clip(np.arange(first, first + count), 0, image.shape[1] - 1)]


def census(image, first, count):
    padded = np.pad(extended(image, first - 2, count + 4), ((2, 2), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5))
    rim = np.pad(np.zeros((3, 3), bool), 1, constant_values=True)
    return windows[..., rim] >= windows[..., 2, 2, None]


def gradient(image, first, count, cap):
    sobel = cv2.Sobel(
        extended(image, first - 1, count + 2), cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE
    )
    return np.clip(sobel[:, 1:-1], -cap, cap).astype(int)


def path(costs, p1, p2):
    """Hirschmüller's recurrence, along the first axis."""
    result = costs.copy()
    for step in range(1, len(costs)):
        last = result[step - 1] - result[step - 1].min(axis=1, keepdims=True)
        sides = np.pad(last, ((0, 0), (1, 1)), constant_values=1000)
        result[step] += np.minimum(np.minimum(last, p2), np.minimum(sides[:, :-2], sides[:, 2:]) + p1)
    return result


def sgm_costs(left, right, candidates, p1, p2):
    width = left.shape[1]
    own = census(left, 0, width)
    costs = np.dstack([(own != census(right, -d, width)).sum(axis=2) for d in candidates])
    total = 0
    for axes in ((0, 1, 2), (1, 0, 2)):
        lines = costs.transpose(axes)
        total = total + (path(lines, p1, p2) + path(lines[::-1], p1, p2)[::-1]).transpose(axes)
    return np.minimum(total, 255)


def block_costs(left, right, candidates, window, cap):
    """The costs, and each window's texture."""
    radius = window // 2
    count = left.shape[1] + 2 * radius
    cap = min(cap, 32767 // window**2)

    def summed(values):
        padded = np.pad(values, ((radius, radius), (0, 0)), "edge")
        return np.lib.stride_tricks.sliding_window_view(padded, (window, window)).sum(axis=(2, 3))

    own = gradient(left, -radius, count, cap)
    costs = [summed(abs(own - gradient(right, -radius - d, count, cap))) for d in candidates]
    return np.dstack(costs), summed(abs(own))


def disparity(
    left,
    right,
    method="sgm",
    disparities=64,
    min_disparity=0,
    p1=10,
    p2=40,
    window=15,
    prefilter_cap=31,
    texture_threshold=10,
    uniqueness=15,
    max_difference=1.0,
    speckle_size=100,
    speckle_range=2.0,
):
    """In pixels, and NaN where unknown."""
    candidates = np.arange(min_disparity, min_disparity + disparities)[::-1]  # the nearest of equals wins
    known = np.ones(left.shape, bool)
    if method == "sgm":
        costs = sgm_costs(left, right, candidates, p1, p2)
    else:
        costs, texture = block_costs(left, right, candidates, window, prefilter_cap)
        known &= texture >= texture_threshold

    index = costs.argmin(axis=2)
    y, x = np.indices(left.shape)
    before, best, after = (costs[y, x, np.clip(index + step, 0, disparities - 1)] for step in (-1, 0, 1))
    if uniqueness:
        apart = abs(np.arange(disparities) - index[..., None]) > 1
        known &= ~(apart & (100 * costs <= (100 + uniqueness) * best[..., None])).any(axis=2)

    shift = 8 * (before - after) / np.maximum(np.maximum(before, after) - best, 1)
    inner = (index > 0) & (index < disparities - 1)
    sixteenths = 16 * candidates[index] - np.floor(shift + 0.5).astype(int) * inner

    partner = x - (sixteenths + 7) // 16
    known &= (partner >= 0) & (partner < left.shape[1])
    if max_difference >= 0:
        winners = {}
        pixels = list(zip(*np.nonzero(known), strict=True))
        for pixel in sorted(pixels, key=lambda pixel: (best[pixel], -sixteenths[pixel])):
            winner = winners.setdefault((pixel[0], partner[pixel]), sixteenths[pixel])
            known[pixel] = abs(sixteenths[pixel] - winner) <= 16 * max_difference

    result = cv2.medianBlur(np.where(known, sixteenths, UNKNOWN).astype(np.int16), 3)
    cv2.filterSpeckles(result, UNKNOWN, speckle_size, int(16 * speckle_range))
    return np.where(result == UNKNOWN, np.nan, result / 16)
