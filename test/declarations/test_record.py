import random
import shutil

import pytest
from workspaces import CHECKOUT

from accel_ros.builder import install
from accel_ros.declarations.firmware import Limits
from accel_ros.declarations.record import Artefact, DamagedError
from accel_ros.workspace import index

FIXTURES = CHECKOUT / "test/fixtures"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "prefix_1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "package_1", tmp_path / "share/stored", dirs_exist_ok=True)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    (artefact,) = index.artefacts("stored/fill")
    return artefact


def test_a_stored_index_and_record_of_format_1_are_read(stored):
    assert stored.read()[:4] == (0x07230203).to_bytes(4, "little")  # SPIR-V's magic number
    assert [argument.type for argument in stored.record.entries[0].arguments] == ["int*"]
    assert stored.record.matches(index.kernel("stored/fill"))
    assert "board" in index.firmware()


def test_a_stored_record_of_a_drivers_build_of_a_pipeline_is_read(stored):
    record = Artefact.open(FIXTURES / "record-1.json").record
    assert record.target.fingerprint == "209847a3f1bf5744"
    assert record.target.limits == Limits("cpu", 524288, extensions=True, avx512=False)
    assert index.package("stored").is_source_of(record)


def test_a_stored_record_of_format_2_is_read_with_its_layouts_and_symbol():
    (entry,) = Artefact.open(FIXTURES / "record-2.json").record.entries
    gain = entry.arguments[1].layout
    assert entry.symbol == "_Z7reverseP6float34Gainm"
    assert [(one.name, one.offset, one.layout.name, one.shape) for one in gain.fields] == [
        ("on", 0, "uchar", ()),
        ("factor", 4, "float3", ()),
        ("bias", 16, "double", (2,)),
    ]


def test_the_index_for_other_languages_is_still_written_as_it_was_stored(stored, tmp_path):
    (tmp_path / index.BUILT / "stored").unlink()
    written = install.register(tmp_path, "stored")
    assert written.read_text() == (FIXTURES / "prefix_1" / index.BUILT / "stored").read_text()


def test_no_change_to_a_record_goes_unseen(stored):
    good, rng = stored.record_path.read_bytes(), random.Random(1)
    for _ in range(500):
        at = rng.randrange(len(good) - 2)
        stored.record_path.write_bytes(rng.choice([good[:at], good[:at] + rng.randbytes(1) + good[at + 1 :]]))
        try:
            assert Artefact.open(stored.record_path) == stored  # only white space changed
        except DamagedError as error:
            assert str(stored.record_path) in str(error)
