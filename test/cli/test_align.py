import json

import lidar
import numpy as np
import pytest
from matplotlib.image import imread
from pypcd4 import PointCloud

from accel_ros.cli import main


@pytest.fixture
def align(samples, capsys):
    def run(map_file, scan_file, *options):
        status = main(
            [
                "align",
                str(samples / "lidar" / map_file),
                str(samples / "lidar" / scan_file),
                *map(str, options),
            ]
        )
        return status, *capsys.readouterr()

    return run


def test_it_aligns_a_ply_to_a_pcd_and_draws_them(align, samples, tmp_path):
    status, out, _ = align("251370668.pcd", "source.ply", "--json", "--plot", tmp_path / "top view.png")
    report = json.loads(out)
    assert status == 0 and report["converged"] and report["iterations"] > 0 and report["score"] > 0.7
    assert np.less(
        lidar.error(np.array(report["transform"]), np.loadtxt(samples / "lidar/relative.txt")), (0.03, 0.3)
    ).all()
    red, green, *_ = np.moveaxis(imread(tmp_path / "top view.png"), 2, 0)
    assert all((half > 0.3).sum() > 1000 for half in np.hsplit(red - green, 2))


@pytest.mark.parametrize("options", [("--guess", 1.79, 0.72, 0, 0, 0, 0.69), ("--search", 3)])
def test_it_starts_from_a_guess_or_searches(align, samples, options):
    status, out, _ = align("room_scan1.pcd", "room_scan2.pcd", *options)
    assert status == 0
    assert np.less(
        lidar.error(np.loadtxt(out.splitlines()[1:5]), lidar.pair(samples, "room").truth), (0.05, 0.5)
    ).all()


def test_a_map_in_utm_keeps_its_accuracy(align, samples, tmp_path):
    pair, utm = lidar.pair(samples, "velodyne"), lidar.rigid(388096, 3948996)
    PointCloud.from_points(lidar.moved(pair.map, utm), list("xyz"), [np.float64] * 3).save(
        tmp_path / "utm.pcd"
    )
    _, out, _ = align(tmp_path / "utm.pcd", "source.ply", "--json", "--guess", 388096, 3948996, 0, 0, 0, 0)
    assert lidar.error(np.array(json.loads(out)["transform"]), utm @ pair.truth)[0] < 0.03


def test_a_failed_match_exits_with_1_and_says_why(align):
    status, out, err = align("251370668.pcd", "source.ply", "--json", "--guess", "-1e4", 0, 0, 0, 0, 0)
    assert status == 1 and not json.loads(out)["converged"] and "too little overlap" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("none.pcd", "bun0.pcd"), "none.pcd: cannot read it"),
        (("bun0.pcd", "relative.txt"), "not a whole PCD or PLY file"),
        (("bun0.pcd", "bun4.pcd", "--resolution", 0), "resolution must be"),
        (("bun0.pcd", "bun4.pcd", "--leaf", -1), "--leaf must be"),
        (("bun0.pcd", "bun4.pcd", "--guess", *["nan"] * 6), "six finite numbers"),
    ],
)
def test_wrong_input_exits_with_2(align, arguments, cause):
    status, _, err = align(*arguments)
    assert status == 2 and cause in err
