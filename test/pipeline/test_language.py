"""What a maintainer's own stage can say, tried on the examples in the manual and on awkward places."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
from pipelines import assert_within, disguised, interpreted, run

from accel_ros.bench.scenes import noise
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import (
    Plane,
    X,
    Y,
    argument,
    gather,
    histogram,
    interpolate,
    lookup,
    rounded,
    stage,
    statistics,
)

GUIDE = (Path(__file__).parents[2] / "docs/writing_stages.md").read_text()


@stage
def written(image: Plane, *, body: Any) -> Plane:
    return body(image)


def of(body):
    return {"op": "written", "body": body}


@pytest.fixture(scope="module")
def examples():
    """The guide's stages as plain functions, so that they are not registered."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(code.replace("@stage\n", ""), names)
    return names


def test_the_guides_examples_do_what_it_says(cpu, examples):
    def result(name, image, encoding=None):
        return interpreted(cpu, of(examples[name]), image, encoding)

    colour = noise(40, 30, "rgb8")
    blue, green, red = np.int32(cv2.split(colour))
    np.testing.assert_array_equal(result("vegetation", colour, "bgr8"), 255 * (2 * green - red - blue > 20))
    y, x = np.indices((30, 40))
    gain = 1 + 0.5 * ((x - 19.5) ** 2 + (y - 14.5) ** 2) / (19.5**2 + 14.5**2)
    assert_within(result("devignette", colour), np.uint8(np.clip(np.rint(colour * gain[..., None]), 0, 255)))
    places = np.float32([x - 8 * y / 30, y])
    assert_within(result("unskew", colour), cv2.remap(colour, *places, cv2.INTER_LINEAR), 8)
    unskewed = examples["unskew"](Plane(Format.image(40, 30, "rgb8")))
    np.testing.assert_allclose(unskewed.move(np.dstack([x, y])), np.dstack(places), atol=1e-5)
    classes = np.uint8([[0, 1, 2, 200]])
    assert result("paint", classes).tolist() == [[[0, 0, 0], [128, 64, 128], [220, 20, 60], [220, 20, 60]]]
    thermal = 7000 + noise(40, 30, "mono16") // 100
    assert_within(
        result("stretch", thermal), cv2.normalize(thermal, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    )


def test_wild_places_are_clamped_on_every_schedule(runtime, cpu):
    def body(image):
        x, y, index, _ = image.pixel()
        return image.with_pixels(
            [
                gather(image, x, y)[3],
                gather(image, 1e9, Y - 3)[3],
                lookup([[1, 2, 3], [4, 5, 6]], index, row=X),
                lookup(histogram(image, 4), 2, row=3) + image.pixel(-2, 1, "replicate")[3],
            ]
        )

    image = noise(45, 11, "32FC4")
    image[..., :3] = (image[..., :3] - 0.3) * (90, 20, 6)
    image[0, :4, :3] = np.float32([np.nan, np.inf, -np.inf, 3e38])[:, None]
    x, y, index = (
        np.int32(np.clip(np.rint(np.nan_to_num(image[..., n])), 0, last))
        for n, last in enumerate((44, 10, 2))
    )
    values = image[..., 3]
    rows, columns = np.indices(values.shape)
    count = np.float32(np.sum((values >= 0.5) & (values < 0.75)))
    neighbours = values[np.minimum(rows + 1, 10), np.maximum(columns - 2, 0)]
    expected = [
        values[y, x],
        values[np.maximum(rows - 3, 0), 44],
        1 + index + 3 * (columns > 0),
        count + neighbours,
    ]
    np.testing.assert_array_equal(interpreted(runtime, of(body), image), np.dstack(expected))
    for each in (runtime, disguised(cpu, type="gpu")):
        np.testing.assert_array_equal(run(each, of(body), image), np.dstack(expected))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda image: image.with_pixels(image.channel("a")), "rgb8 has no channel 'a', only 0, 1, 2, 'r'"),
        (lambda image: image.with_pixels(image.channel(0)), r"has 3 channel\(s\), but got 1"),
        (lambda image: image.with_pixels(image.pixel(), width=99), "use `gather`"),
        (lambda image: image.with_pixels(image.pixel(X)), "`gather` reads at computed places"),
        (lambda image: image.with_pixels(image.pixel(1, 0, "wrap")), 'unknown border "wrap"'),
        (lambda image: image.with_pixels([X, Y], "yuyv"), "cannot make single pixels of yuyv"),
        (lambda image: image.map(lambda v: v + X), "use `with_pixels`"),
        (lambda image: image.map(lambda v: image.channel(1)), "use `with_pixels`"),
        (lambda image: image.map(lambda v: lookup([], v)), "a table is a row of numbers"),
        (lambda image: image.map(lambda v: lookup([-1, 1 << 20], v)), "use floats"),
        (lambda image: image.map(lambda v: lookup(image, v)), "a table has rows and columns"),
        (lambda image: image.map(lambda v: [1, 2][v]), "use `lookup`"),
        (lambda image: image.map(lambda v: max(v, 3)), "use where, minimum or maximum"),
        (lambda image: image.map(lambda v: float(v)), "has no value yet"),
        (lambda image: image.map(lambda v: argument(v)), "takes a number"),
        (lambda image: image.map(lambda v: v * argument(300, 255)), "past its limit"),
        (lambda image: image.map(lambda v: rounded(v, 5, 1)), "limits in order"),
        (lambda image: image.with_pixels(interpolate(statistics(image), X, Y)), "for a table, use `lookup`"),
        (lambda image: histogram(image, tiles=(9, 1)), "cannot cut 8x4:rgb8 into 9x1 tiles"),
        (lambda image: statistics(statistics(image)), "only an image"),
    ],
)
def test_a_slip_is_named(cpu, body, message):
    with pytest.raises(InputError, match=message):
        interpreted(cpu, of(body), noise(8, 4, "rgb8"), "rgb8")
