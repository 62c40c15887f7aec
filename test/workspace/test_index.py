import random
import shutil

import pytest
from mutation import damaged
from workspaces import CHECKOUT, FILLS_14, write_package

from accel_ros.errors import InputError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package, in_source_tree

FIXTURES = CHECKOUT / "test/fixtures"


@pytest.mark.parametrize(
    ("file", "read"),
    [
        (f"{index.DECLARED}/stored", lambda prefix: index.installed("stored", [prefix])),
        ("share/stored/package.xml", lambda prefix: Package.at(prefix / "share/stored")),
    ],
    ids=["marker", "package.xml"],
)
def test_a_damaged_list_of_manifests_is_read_or_refused_by_name(tmp_path, file, read):
    shutil.copytree(FIXTURES / "prefix_1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "package_1", tmp_path / "share/stored", dirs_exist_ok=True)
    good, rng, refused = (tmp_path / file).read_bytes(), random.Random(0), 0
    kernels = {name.removeprefix("stored/") for name in read(tmp_path).kernels}
    for _ in range(150):
        (tmp_path / file).write_bytes(damaged(good, rng))
        try:
            package = read(tmp_path)
            assert {name.rpartition("/")[2] for name in package.kernels} in (set(), kernels)
            assert [board.name for board in package.firmware] in ([], ["board"])
        except InputError as error:
            refused += 1
            assert "stored" in str(error)
    assert 10 < refused < 150


def test_a_manifest_past_the_limit_is_refused(tmp_path):
    (tmp_path / "accel.yaml").write_text("format: 1\n" + "# padding\n" * 110_000)
    with pytest.raises(InputError, match=r"accel\.yaml: larger than the limit of 1 MiB"):
        Package("p", tmp_path, (tmp_path / "accel.yaml",)).contents()


def test_only_src_is_searched_to_any_depth(tmp_path):
    for folder in ("src/a/b/c/deep", "ws/src/near", "usr/share/a/far"):
        write_package(tmp_path / folder, FILLS_14)
    assert [package.name for package in in_source_tree(tmp_path)] == ["deep", "near"]
