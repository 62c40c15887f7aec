import random

import numpy as np
import pytest
from pipelines import interpreted

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format, element_type, generic_encoding


@pytest.mark.parametrize("shape", [(2, 32_768), (32_768, 2)])
def test_an_image_at_the_limit_of_a_side_goes_through(cpu, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.testing.assert_array_equal(interpreted(cpu, {"op": "convolve", "kernel": [[1]]}, image), image)


@pytest.mark.parametrize("size", [(32_769, 1), (1, 32_769), (32_768, 32_768)])
def test_an_image_past_a_limit_is_refused_with_the_limit(size):
    with pytest.raises(InputError, match=r"past the limit of 32768 a side and 2\^30 values"):
        Format.image(*size, "rgb8")


def test_any_generic_encoding_reads_back_or_is_refused_by_name():
    rng, read = random.Random(0), 0
    parts = [["8", "16", "32", "64", "²"], "USFu", "CCCc", ["", "0", "1", "3", "4", "5", "1\n"]]
    for _ in range(300):
        name = "".join(map(rng.choice, parts))
        try:
            assert generic_encoding(*element_type(name)) in (name, name + "1")
            read += 1
        except InputError as error:
            assert f'unknown encoding "{name}"' in str(error)
    assert 20 < read < 280
