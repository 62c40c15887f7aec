import random

from mutation import damaged

from accel_ros.builder import stamp


def test_a_damaged_stamp_never_hides_an_edit(tmp_path):
    (header := tmp_path / "value.h").write_text("#define VALUE 7")
    stamp.write(path := tmp_path / "stamp", "key", stamp.states([header]))
    assert stamp.holds(path, "key")
    header.write_text("#define VALUE 80")
    good, rng = path.read_bytes(), random.Random(0)
    for _ in range(300):
        path.write_bytes(damaged(good, rng))
        assert not stamp.holds(path, "key")
