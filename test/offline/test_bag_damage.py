"""Bags that were edited, left unfinished or cut short."""

import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import yaml
from rosbags.rosbag2 import CompressionMode, Reader, StoragePlugin
from small_bags import CROP, RGB, STORE, header, image, info, play, record

FRAMES = [("/image", image(ms)) for ms in range(10)]


def counts(path):
    return {topic: len(messages) for topic, messages in play(path).items()}


def test_the_qos_of_an_edited_metadata_file_is_kept_with_every_message(run, tmp_path):
    record(tmp_path / "in", [*FRAMES, ("/wheel", STORE.types["acme/msg/Wheel"](7))])
    metadata = yaml.safe_load((tmp_path / "in/metadata.yaml").read_text())
    never = {"sec": 0, "nsec": 0}
    qos = {"history": 1, "depth": 7, "reliability": 1, "durability": 1, "liveliness": 1}
    qos |= dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), never)
    for entry in metadata["rosbag2_bagfile_information"]["topics_with_message_count"]:
        entry["topic_metadata"]["offered_qos_profiles"] = [qos | {"avoid_ros_namespace_conventions": False}]
    (tmp_path / "in/metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert run(CROP, "in", "-o", "out") == 0
    assert counts(tmp_path / "out") == {"/image": 10, "/wheel": 1}
    with Reader(tmp_path / "out") as reader:
        assert [each.ext.offered_qos_profiles[0].depth for each in reader.connections] == [7, 7]


@pytest.mark.parametrize("compression", [CompressionMode.MESSAGE, CompressionMode.FILE])
def test_a_split_bag_with_no_metadata_is_read_in_order(run, tmp_path, caplog, compression):
    (tmp_path / "in").mkdir()
    for part in (9, 10):
        record(tmp_path / f"in_{part}", [("/image", image(part))], compression=compression)
        shutil.move(next(tmp_path.glob(f"in_{part}/*.mcap*")), tmp_path / "in")
    (tmp_path / "in/in_11.mcap").touch()
    assert run(CROP, "in", "-o", "out") == 0
    assert "has no metadata.yaml" in caplog.text
    assert [m.header.stamp.nanosec // 10**6 for m in play(tmp_path / "out")["/image"]] == [9, 10]


@pytest.mark.parametrize("zeros", [0, 50_000])
def test_the_whole_messages_of_a_cut_mcap_are_read(run, tmp_path, caplog, capsys, zeros):
    record(tmp_path / "in", FRAMES)
    data = (tmp_path / "in/in.mcap").read_bytes()
    end = (data.index(RGB.tobytes()) + int(6.5 * RGB.size)) // 512 * 512
    (tmp_path / "in/in.mcap").write_bytes(data[:end] + bytes(zeros))
    assert run(CROP, "in/in.mcap", "-o", "lone") == 0
    assert "cut short" in caplog.text
    assert run(CROP, "in", "-o", "out") == 2
    assert "4 of the 10 messages of /image" in capsys.readouterr().err
    for name in ("lone", "out"):
        assert [m.data.tobytes() for m in play(tmp_path / name)["/image"]] == [RGB[2:12, 4:24].tobytes()] * 6


def test_messages_in_the_journal_of_an_unclosed_database_are_read(run, tmp_path):
    record(tmp_path / "open", FRAMES, StoragePlugin.SQLITE3)
    database = sqlite3.connect(tmp_path / "open/open.db3", isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("INSERT INTO messages SELECT id + 10, topic_id, timestamp + 10, data FROM messages")
    shutil.copytree(tmp_path / "open", tmp_path / "in", ignore=shutil.ignore_patterns("*.yaml"))
    database.close()
    assert run(CROP, "in", "-o", "out") == 0
    assert counts(tmp_path / "out") == {"/image": 20}


def test_a_transport_that_we_cannot_decode_is_copied_with_its_camera_info(run, tmp_path):
    packed = STORE.types["sensor_msgs/msg/CompressedImage"](header(0), "zstd", np.arange(9, dtype="u1"))
    record(tmp_path / "in", [("/camera_info", info(0)), ("/image", image(0)), ("/image/zstd", packed)])
    assert run(CROP, "in", "-o", "out") == 0
    found = {topic: first for topic, (first,) in play(tmp_path / "out").items()}
    assert found["/image/zstd"].data.tolist() == list(range(9))
    widths = [found[topic].width for topic in ("/image", "/camera_info", "/image/zstd/camera_info")]
    assert widths == [20, 20, 32]


def test_every_rejected_message_is_named(run, tmp_path, capsys):
    bad = ("/image", replace(image(0), step=1))
    record(tmp_path / "in", [bad, FRAMES[0], bad])
    assert run(CROP, "in", "-o", "out") == 2
    assert "/image at 0.000 s (message 1), /image at 0.000 s (message 3)" in capsys.readouterr().err
