import re

from accel_ros.simulation import demo


def test_the_drive_stays_on_track_and_leaves_a_picture(cpu, tmp_path):
    assert float(re.search(r"at most (\S+) m off", demo.run(cpu, tmp_path))[1]) < 0.1
    assert (tmp_path / "drive.png").read_bytes().startswith(b"\x89PNG")
