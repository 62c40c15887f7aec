import numpy as np
import pytest

from accel_ros.ros.flow.claim import Claim


def test_a_result_that_the_node_forgets_goes_on_with_no_copy_and_then_back_to_the_pool(runtime):
    result = runtime.upload(np.arange(1000))
    block, claim = result.block, Claim(result)
    del result
    assert claim.array().block is block
    assert runtime.empty(1000, int).block is not block
    del claim
    assert runtime.empty(1000, int).block is block


@pytest.mark.parametrize("start", [0, 128])
def test_a_result_that_the_node_keeps_is_copied_each_time(runtime, start):
    kept = runtime.upload(np.arange(1000))
    for _ in range(2):
        published = Claim(kept[start:]).array()
        runtime.memory.write(kept, np.zeros(1000, int))
        assert published.download().tolist() == list(range(start, 1000))
        runtime.memory.write(kept, np.arange(1000))


def test_memory_that_is_anothers_is_copied_even_when_the_node_forgets_the_array(cpu):
    theirs = np.zeros(1000, np.uint8)
    published = Claim(cpu.borrow(theirs))
    published = published.array()
    published.wait()
    theirs[:] = 9
    assert not published.download().any()
