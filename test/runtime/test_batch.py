import numpy as np
import pytest

from accel_ros.runtime import Kernel, Runtime
from accel_ros.runtime.batch import Batch
from accel_ros.runtime.plan import Fill, Launch, Local

SOURCE = """
kernel void add_reversed(global const int *in, int gain, global int *out, local int *tile) {
    tile[get_local_id(0)] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] += gain * tile[3 - get_local_id(0)];
}"""


@pytest.mark.parametrize("observed", [False, True])
def test_a_batch_runs_its_commands_in_order_on_each_frames_buffers(runtime, observed):
    own = Runtime(runtime.device)
    kernel = Kernel(own, own.compile("test", SOURCE))

    def launch(name, gain, size=4):
        return Launch(name, None, "", (3, np.int32(gain).tobytes(), 1, Local(16)), (size,), (4,)), kernel

    batch = Batch(own, [(Fill("clear", 1, 16), None), launch("a", 1), launch("empty", 5, 0), launch("b", 10)])
    names = []
    if observed:
        own.queues.observer = lambda name, queue, event: names.append(name)
    for frame in range(6):
        given = own.upload(np.int32([frame, 1, 2, 3]))
        out = own.upload(np.int32([9, 9, 9, 9]))
        batch.submit([None, out.lease, None, given.lease])
        assert out.download().tolist() == [33, 22, 11, 11 * frame]
    assert [name for name in names if len(name) < 6 and name != "map"] == ["clear", "a", "b"] * 6 * observed
