import json
import time

import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.runtime import Runtime, trace
from accel_ros.runtime.trace import Trace


def test_device_commands_lie_inside_the_host_span_that_waited_for_them(runtime, tmp_path):
    profiled = Runtime(runtime.device, profile=True)
    with Trace(tmp_path / "trace.json") as timeline:
        timeline.watch(profiled)
        start = time.perf_counter()
        for _ in range(150):
            profiled.zeros(1000, np.float32).wait()
        timeline.span("frame", "host", start, time.perf_counter() + 0.001)
    records = json.loads((tmp_path / "trace.json").read_text())
    tracks = {record["tid"]: record["args"]["name"] for record in records if record["ph"] == "M"}
    (frame,) = (record for record in records if record["name"] == "frame")
    commands = [record for record in records if record["name"] == "zeros"]
    assert len(commands) == 150
    assert tracks[frame["tid"]] == "host"
    assert runtime.device.name in tracks[commands[0]["tid"]]
    for command in commands:
        assert frame["ts"] <= command["ts"] <= command["ts"] + command["dur"] <= frame["ts"] + frame["dur"]


def test_a_trace_stops_at_its_limit_and_stays_valid(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(trace, "MAX_BYTES", 1000)
    with Trace(tmp_path / "trace.json") as timeline:
        for second in range(100):
            timeline.span("frame", "host", second, second + 1)
    assert 5 < len(json.loads((tmp_path / "trace.json").read_text())) < 20
    assert "the trace ends here" in caplog.text


def test_a_full_disk_ends_the_trace_and_not_the_program(caplog):
    with Trace("/dev/full") as timeline:
        for second in range(1000):
            timeline.span("frame", "host", second, second + 1)
    assert caplog.text.count("No space left") == 1


def test_mistakes_are_named(cpu, tmp_path):
    with pytest.raises(InputError, match="cannot write the trace"):
        Trace(tmp_path / "absent" / "trace.json")
    with Trace(tmp_path / "trace.json") as timeline, pytest.raises(InputError, match="profile=True"):
        timeline.watch(cpu)
