import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from accel_ros.errors import InputError
from accel_ros.offline.folders import pair


def paired(*folders):
    groups, unpaired = pair([{Path(name): Path(name) for name in names.split()} for names in folders])
    return ["+".join(map(str, group)) for group in groups], list(map(str, unpaired))


@pytest.mark.parametrize(
    ("first", "second", "groups", "unpaired"),
    [
        ("8.png 9.png", "10.png 9.png", ["9.png+9.png"], ["8.png", "10.png"]),
        ("a.png b.png", "b.tiff", ["b.png+b.tiff"], ["a.png"]),
        ("cam0_08.png cam0_09.png", "cam1_09.png", ["cam0_09.png+cam1_09.png"], ["cam0_08.png"]),
        (
            "l720_8.png l720_9.png",
            "r720_9.png r720_10.png",
            ["l720_9.png+r720_9.png"],
            ["l720_8.png", "r720_10.png"],
        ),
        ("10.1.png 9.1.png", "10.2.png 9.2.png", ["9.1.png+9.2.png", "10.1.png+10.2.png"], []),
    ],
)
def test_files_pair_by_name_then_by_number_and_only_then_in_order(first, second, groups, unpaired):
    assert paired(first, second) == (groups, unpaired)


def test_unlike_names_in_unequal_numbers_are_refused():
    with pytest.raises(InputError, match="hold 2 and 1 files"):
        paired("a.png b.png", "c.png")


def test_a_file_with_no_partner_fails_the_run_and_the_rest_are_written(run, tmp_path, capsys):
    for folder, numbers in (("a", (8, 9, 10)), ("b", (9, 10, 11))):
        (tmp_path / folder).mkdir()
        for number in numbers:
            np.save(f"{folder}/{number}.npy", np.full((1, 1), number, np.uint8))
    assert run("inputs: [a, b]\nstages: [{op: add, from: [a, b]}]", "a", "b", "-o", "out") == 2
    assert {path.name: np.load(path).item() for path in tmp_path.glob("out/*")} == {"9.npy": 18, "10.npy": 20}
    assert "left out: a/8.npy, b/11.npy" in capsys.readouterr().err


def test_a_run_starts_and_counts_its_files_without_tqdm():
    code = (
        "import sys; sys.modules['tqdm'] = None; import accel_ros.cli.run;"
        "from accel_ros.offline.job import progress; print(*progress('ab', 2, 'files'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "a b\n"
