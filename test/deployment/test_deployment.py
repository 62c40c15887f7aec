import errno
import gzip
import io
import itertools
import os
import platform
import random
import shutil
import subprocess
import tarfile
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from scratch_packages import accel, build, python

from accel_ros.declarations.record import Artefact
from accel_ros.deployment import bundle, prefix
from accel_ros.errors import AccelError, InputError
from accel_ros.workspace import index

FIRMWARE = """
    format: 1
    name: board
    backend: driver
    devices: [cpu]
    files: [overlay.dtbo]
    program: [./load.sh, overlay.dtbo]
"""
LOAD = """
    #!/bin/sh
    [ "$(cat "$1")" != "$REFUSE" ] && cat "$1" >> "${BOARD:-/dev/null}"
"""
ASK = """
from accel_ros import Runtime
runtime = Runtime(strict=True)
out = runtime.empty(1, "i4")
runtime.kernel("answers/answer")(out, global_size=1)
print(out.download()[0])
"""
# Dies as a SIGKILL would, before the Nth thing that changes the disk.
KILLED = """
import os, sys
from pathlib import Path
from accel_ros.deployment import prefix

def after_a_kill(step, action):
    steps = iter(range(step, -1, -1))
    def count(event, arguments):
        writes = event == "open" and arguments[2] & os.O_CREAT
        if (writes or event in ("os.rename", "os.symlink", "os.remove", "os.rmdir")) and not next(steps):
            os._exit(9)
    if not (child := os.fork()):
        sys.addaudithook(count)
        action()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

robot, *bundles = map(Path, sys.argv[1:])
for step in range(1000):
    for path in (bundles[1], bundles[0]):
        prefix.install(path, robot, for_image=True)
    status = after_a_kill(step, lambda: prefix.install(bundles[1], robot, for_image=True))
    current = prefix.Release(robot / "current")
    overlay = robot / "acceleration/firmware/select/overlay.dtbo"
    print(status, overlay.read_text(), current.listing.faults(robot))
    if status != 9:
        break
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("a workspace")


@pytest.fixture(scope="module")
def bundles(workspace):
    """By the number that their kernel writes, which their board file holds too."""
    made = {}
    for number in (1, 2):
        files = {"board/firmware.yaml": FIRMWARE, "board/load.sh": LOAD, "board/overlay.dtbo": str(number)}
        exports = 'firmware="board/firmware.yaml"'
        assert build(workspace, "vendor", files, workspace / "install", exports=exports).returncode == 0
        files = {
            "accel.yaml": "{format: 1, kernels: [{name: answer, file: answer.cl}]}",
            "answer.cl": f"kernel void answer(global int *out) {{ *out = {number}; }}",
        }
        assert build(workspace, "answers", files, workspace / "install", "board").returncode == 0
        made[number] = workspace / f"{number}.tar.gz"
        accel("bundle", "-o", made[number], "--firmware", "board", sourced=workspace / "install")
    return made


@pytest.fixture
def robot(bundles, tmp_path, monkeypatch):
    """A prefix with the first bundle in it."""
    monkeypatch.setenv("BOARD", str(tmp_path / "board"))
    prefix.install(bundles[1], tmp_path / "the robot")
    return tmp_path / "the robot"


def running(robot):
    assert prefix.Release(robot / "current").listing.faults(robot) == []
    return int((robot / "acceleration/firmware/board/overlay.dtbo").read_text())


def programmed(robot):
    return (robot.parent / "board").read_text()


def with_member(path, info, data=b""):
    """A copy of a bundle with one more member."""
    with (
        tarfile.open(path) as source,
        tarfile.open(copy := path.with_name("altered.tar.gz"), "w:gz") as target,
    ):
        for member in source:
            target.addfile(member, source.extractfile(member))
        info.size = len(data)
        target.addfile(info, io.BytesIO(data))
    return copy


def test_a_kernel_runs_from_each_bundle_in_turn_with_no_compiler(bundles, robot, tmp_path):
    def answer():
        return int(
            python("-c", ASK, sourced=robot, env={"PATH": "", "ACCEL_ROS_CACHE": str(tmp_path)}).stdout
        )

    accel("install", bundles[2], "--prefix", robot)
    assert answer() == 2
    accel("rollback", "--prefix", robot)
    robot = robot.rename(tmp_path / "moved")
    assert answer() == 1
    assert programmed(robot) == "121"
    assert "answers/answer\tboard" in (robot / index.BUILT / "answers").read_text()
    assert "no earlier bundle" in accel("rollback", "--prefix", robot, status=1).stderr


def test_the_setup_script_puts_the_bundle_first(robot):
    script = 'AMENT_PREFIX_PATH=/opt/ros; . "$0"; echo "$AMENT_PREFIX_PATH"'
    assert (
        subprocess.check_output(["sh", "-c", script, robot / "setup.sh"], text=True) == f"{robot}:/opt/ros\n"
    )


def test_installing_the_same_bundle_repairs_it_and_keeps_the_way_back(bundles, robot):
    prefix.install(bundles[2], robot)
    (robot / "share/answers/answer.cl").write_text("worn flash")
    prefix.install(bundles[2], robot)
    assert running(robot) == 2
    assert len(list((robot / "releases").iterdir())) == 2
    prefix.rollback(robot)
    assert running(robot) == 1


def test_a_damaged_earlier_bundle_is_not_returned_to(bundles, robot):
    prefix.install(bundles[2], robot)
    (robot / "current/previous/share/answers/answer.cl").write_text("worn flash")
    with pytest.raises(AccelError, match=r"damaged: .*answer\.cl"):
        prefix.rollback(robot)
    assert running(robot) == 2


def test_a_board_that_refuses_the_bundle_is_put_back(bundles, robot, monkeypatch):
    monkeypatch.setenv("REFUSE", "2")
    with pytest.raises(AccelError, match=r"load\.sh overlay\.dtbo.* failed with status 1"):
        prefix.install(bundles[2], robot)
    assert (running(robot), programmed(robot)) == (1, "11")


def test_a_kill_at_any_step_leaves_one_whole_bundle(bundles, tmp_path):
    lines = python("-c", KILLED, tmp_path / "robot", bundles[1], bundles[2]).stdout.splitlines()
    assert [line for line, _ in itertools.groupby(lines)] == ["9 1 []", "9 2 []", "0 2 []"]
    assert len(list((tmp_path / "robot/releases").iterdir())) == 2


@pytest.mark.parametrize("call", [(shutil, "copyfileobj"), (os, "fsync"), (os, "symlink")])
def test_a_full_disk_leaves_the_old_bundle_and_no_litter(bundles, robot, monkeypatch, call):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(*call, full)
    monkeypatch.setattr(Path, "symlink_to", lambda link, target: os.symlink(target, link))  # noqa: PTH211
    with pytest.raises(AccelError, match="No space left"):
        prefix.install(bundles[2], robot)
    assert (running(robot), programmed(robot), len(list((robot / "releases").iterdir()))) == (1, "1", 1)


def unpacked(data):
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error):
        return None


def test_any_cut_or_flipped_bit_is_refused(bundles, robot, tmp_path):
    good, generator = bundles[2].read_bytes(), random.Random(3)
    # gzip's header, and the padding before its trailer, carry nothing of ours.
    for position in [len(good) - 1, len(good) - 6, *generator.sample(range(10, len(good) - 9), 25)]:
        flipped = bytearray(good)
        flipped[position] ^= 1 << generator.randrange(8)
        damaged = [good[:position], good[: position % 12]]
        if unpacked(flipped) != unpacked(good):  # a flip may only point a repeat at an equal stretch of bytes
            damaged.append(flipped)
        for data in damaged:
            (tmp_path / "damaged").write_bytes(data)
            with pytest.raises(InputError, match=r"damaged|no bundle|refused|format"):
                prefix.install(tmp_path / "damaged", robot)
    assert (running(robot), programmed(robot)) == (1, "1")


@pytest.mark.parametrize(
    "name", ["../../../out", "share/../../../../out", "{folder}/out", "previous", "share//x"]
)
def test_a_path_outside_the_prefix_is_refused(bundles, robot, tmp_path, name):
    with pytest.raises(InputError, match="outside the prefix"):
        prefix.install(with_member(bundles[2], tarfile.TarInfo(name.format(folder=tmp_path)), b"x"), robot)
    assert running(robot) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.REGTYPE])
def test_links_and_unlisted_files_are_refused(bundles, robot, tmp_path, kind):
    info = tarfile.TarInfo("share/extra")
    info.type, info.linkname = kind, str(tmp_path)
    with pytest.raises(InputError, match=r"not an ordinary file|not as bundle\.json lists"):
        prefix.install(with_member(bundles[2], info), robot)


@pytest.mark.parametrize("target", [{"machine": "riscv64"}, {"fingerprint": "0" * 16}])
def test_a_bundle_for_another_processor_is_refused_unless_it_is_for_an_image(
    bundles, robot, tmp_path, target
):
    listing = bundle.extract(bundles[2], folder := tmp_path / "foreign")
    (folder / bundle.LISTING).unlink()
    for path in folder.rglob("*.record.json"):
        record = Artefact.open(path).record
        assert record.target.machine == platform.machine()
        path.write_bytes(replace(record, target=replace(record.target, **target)).to_bytes())
    bundle.write(folder, listing.firmware, tmp_path / "foreign.tar.gz")
    with pytest.raises(InputError, match="for another processor"):
        prefix.install(tmp_path / "foreign.tar.gz", robot)
    assert running(robot) == 1
    prefix.install(tmp_path / "foreign.tar.gz", robot, for_image=True)
    assert (running(robot), programmed(robot)) == (2, "1")


def test_a_colcon_prefix_is_not_taken_over(bundles, workspace):
    with pytest.raises(InputError, match="a folder of their own"):
        prefix.install(bundles[1], workspace / "install")
    with pytest.raises(InputError, match="no bundle is installed"):
        prefix.rollback(workspace / "install")


def test_another_tools_releases_are_not_deleted(tmp_path):
    for number in "123":
        (tmp_path / "releases" / number).mkdir(parents=True)
    (tmp_path / "current").symlink_to("releases/3")
    with pytest.raises(InputError, match="is not ours"):
        prefix.install(Path(__file__).parents[1] / "fixtures/bundle-1.tar.gz", tmp_path, for_image=True)
    with pytest.raises(InputError, match="no bundle is installed"):
        prefix.rollback(tmp_path)
    assert len(list((tmp_path / "releases").iterdir())) == 3


def test_bundles_are_reproducible_and_never_stale(bundles, workspace, tmp_path):
    copy = shutil.copytree(workspace / "install", tmp_path / "install")
    command = ("bundle", "answers", "-o", tmp_path / "again", "--firmware")
    accel(*command, "board", sourced=copy)
    assert (tmp_path / "again").read_bytes() == bundles[2].read_bytes()
    assert "--accel-firmware amd" in accel(*command, "amd", sourced=copy, status=1).stderr
    (copy / "share/answers/answer.cl").write_text("kernel void answer(global int *out) {}")
    assert "has changed since the build" in accel(*command, "board", sourced=copy, status=1).stderr


def test_a_stored_bundle_of_format_1_installs(tmp_path):
    release = prefix.install(Path(__file__).parents[1] / "fixtures/bundle-1.tar.gz", tmp_path)
    assert release.firmware.name == "nvidia"
    (artefact,) = index.artefacts("stored/*", [tmp_path])
    assert b".entry answer" in artefact.read()
