"""`explain`, `tune` and `bench`."""

import json
import shutil
from pathlib import Path

import pytest

from accel_ros.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("ACCEL_ROS_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(
        "format: 1\nstages: [{op: rectify}, {op: gaussian, size: 5}, {op: resize, scale: 0.5}]"
    )

    def run(line, status=0):
        assert main([*line.split(), "--device", "cpu"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in line else printed.out

    return run


def test_explain_shows_groups_cuts_memory_source_and_graph(command):
    plan = command("explain p.yaml --input 1920x1080:rgb8 --json")
    assert [(group["stages"], group["schedule"]) for group in plan["groups"]] == [
        (["rectify", "gaussian", "resize"], "cpu")
    ]
    frame, tables = 1920 * 1080 * 3, 1920 * 1080 * 8
    assert (plan["groups"][0]["bytes_read"], plan["groups"][0]["bytes_written"]) == (
        frame + tables,
        frame // 4,
    )
    assert frame * 1.25 + tables < plan["peak_bytes"] < frame * 2.25 + tables
    assert "cut before gaussian: fusion is off" in command("explain p.yaml --no-fuse")
    assert "kernel void fused(" in command("explain p.yaml --source")
    assert '"gaussian" -> "resize" [label=" 1920x1080:rgb8"]' in command("explain p.yaml --dot")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain p.yaml --input 19x:rgb8", "like 1920x1080:rgb8"),
        ("explain p.yaml --input 640x480", "like 1920x1080:rgb8"),
        ("explain none.yaml", "cannot read"),
        ("bench fusoin", '"fusion"'),
    ],
)
def test_wrong_input_exits_with_2(command, line, message):
    assert message in command(line, status=2)


def test_what_tune_stores_is_used_and_a_damaged_entry_is_not(command, caplog):
    def details():
        return command("explain p.yaml --input 320x256:mono8 --json")["groups"][0]["details"][0]

    default, tuned = details(), command("tune p.yaml --input 320x256:mono8 --json")
    kept = [trial["summary"] for trial in tuned["trials"] if trial["kept"]]
    assert tuned["trials"] and details() == [default, *kept][-1]
    (entry,) = Path("cache/tuning").iterdir()
    shutil.copy(FIXTURES / "tuning-1.json", entry)
    assert details().startswith("strips of 13 rows")
    entry.write_text('{"format": 1, "si')
    assert details() == default and "unreadable" in caplog.text


def test_bench_times_a_users_pipeline_and_writes_json_and_a_chart(command):
    command("bench --pipeline p.yaml --input 320x256:mono8 --seconds 0 -o out")
    run = json.loads(Path("out/bench.json").read_text())
    (result,) = run["results"]
    assert result["speedup"] == result["peer"]["median_ms"] / result["ours"]["median_ms"]
    assert result["peer_name"] == "unfused" and run["hardware"]["cpu"] and run["versions"]["pyopencl"]
    assert Path("out/bench.png").read_bytes().startswith(b"\x89PNG")
