import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

from accel_ros.errors import InputError
from accel_ros.formats.cloud import positions, read, read_points

POINTS = np.array([[1.5, -2, 3], [4, 5, 6.25]])
PCD = "# .PCD v0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA {}\n"
PLY = "ply\nformat {} 1.0\ncomment é\n{}element vertex 2\n{}"
PLY += "element face 1\nproperty list uchar int i\nend_header\n"
XYZ = "".join(f"property double {axis}\n" for axis in "xyz")
ROWS = "1.5 -2 3\n4 5 6.25\n"


def stored(folder, header, body=b""):
    (folder / "cloud").write_bytes(header.encode() + body)
    return folder / "cloud"


@pytest.mark.parametrize(
    "name", ["lidar/bun0", "lidar/velodyne_vlp16", "lidar/room_scan1", "depth/kinect_cloud"]
)
def test_recorded_pcd_files_read_as_pypcd4_reads_them(data, name):
    cloud, expected = read(data / f"{name}.pcd"), PointCloud.from_path(data / f"{name}.pcd").pc_data
    assert cloud.dtype.names == expected.dtype.names
    np.testing.assert_array_equal(cloud.astype(expected.dtype).view(np.uint8), expected.view(np.uint8))


def test_a_recorded_ply_holds_the_points_of_its_pcd(data):
    np.testing.assert_array_equal(
        read_points(data / "lidar/source.ply"), read_points(data / "lidar/251371071.pcd")
    )


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_random_clouds_come_back_from_each_form(tmp_path, encoding):
    random = np.random.default_rng(0)
    for _ in range(20):
        names = random.permutation(["x", "y", "z", "ring", "time"]).tolist()
        kinds = [np.dtype(kind).type for kind in random.choice(["f4", "f8", "u1", "i2", "u4"], 5)]
        values = random.integers(0, 4, (random.integers(50, 300), 5))
        PointCloud.from_points(values, names, kinds).save(tmp_path / "a.pcd", encoding)
        cloud = read(tmp_path / "a.pcd")
        np.testing.assert_array_equal(np.column_stack([cloud[name] for name in names]), values)


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("\ufeff" + (PCD.format("ascii") + "\n" + ROWS.replace(" ", " \t")).replace("\n", " \r\n"), b""),
        (
            "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH 1\nHEIGHT 2\nDATA binary\n",
            POINTS.tobytes() + bytes(99),
        ),
        (
            "FIELDS x _ y z _\nSIZE 8 1 8 8 1\nTYPE F U F F U\nCOUNT 1 8 1 1 16\nPOINTS 2\nDATA binary\n",
            np.insert(POINTS, [1, 3, 3], 9, axis=1).tobytes(),
        ),
        (PLY.format("ascii", "", XYZ) + ROWS + "3 0 1 0\n", b""),
        ("\ufeff" + PLY.format("ascii", "", XYZ) + ROWS, b""),
        (PCD.format("ascii") + "# x y z\n" + ROWS + "\n# the end\n", b""),
        (
            PLY.format("ascii", "element camera 1\nproperty int f\n", XYZ).replace("\n", "\r\n")
            + "7\n"
            + ROWS,
            b"",
        ),
        (PLY.format("binary_big_endian", "", XYZ), POINTS.astype(">f8").tobytes()),
        (
            PLY.format("binary_little_endian", "element camera 3\nproperty char f\n", XYZ),
            b"abc" + POINTS.tobytes(),
        ),
    ],
)
def test_the_forms_that_other_writers_use_are_read(tmp_path, header, body):
    np.testing.assert_array_equal(read_points(stored(tmp_path, header, body)), POINTS)


def test_text_keeps_the_digits_of_utm(tmp_path):
    cloud = read(stored(tmp_path, PCD.format("ascii") + "388096.123 3948996.456 nan\n0 0 0\n"))
    assert positions(cloud)[0, :2].tolist() == [388096.123, 3948996.456]


@pytest.mark.parametrize(
    ("header", "body", "cause"),
    [
        ("", b"", "not a whole PCD or PLY file"),
        (PCD.format("zip"), b"", 'unknown DATA "zip"'),
        (PCD.format("binary"), bytes(23), "holds 1 of the 2 points"),
        (PCD.format("binary").replace("POINTS 2", f"POINTS {10**17}"), bytes(24), "holds 2 of the"),
        (PCD.format("binary").replace("POINTS 2", "POINTS -2"), b"", "POINTS must be a whole number"),
        (PCD.format("binary").replace("SIZE 4 4 4", "SIZE 4 4"), b"", "one word for every field"),
        (PCD.format("binary").replace("SIZE 4", "SIZE 3"), b"", "no type"),
        (PCD.format("binary").replace("COUNT 1", "COUNT 99999999999"), b"", "65536 bytes"),
        (PCD.format("binary").replace("y z", "y w"), bytes(24), 'field "z"'),
        (PCD.format("ascii") + "1 2 3\n", b"", "holds 1 of the 2 points"),
        (PCD.format("ascii") + "1 2 3\n1,5 2 3\n", b"", "line 11: the points do not match the header"),
        (PCD.format("ascii") + "\n1 2\n1 2 3\n", b"", "line 11: .* 3 columns but 2"),
        (PCD.format("ascii") + ROWS + "7 8 9", b"", "line 12: it holds more than the 2 points"),
        (PLY.format("ascii", "", XYZ).replace("face 1", "face 0") + ROWS * 2, b"", "more than the 2 points"),
        (PCD.format("binary").replace("POINTS 2", "POINTS 1"), bytes(24), "WIDTH times HEIGHT is 2"),
        (PCD.format("binary_compressed"), np.uint32([4, 24, 0xFFFFFFFF]).tobytes(), "damaged"),
        (PCD.format("binary_compressed"), np.uint32([40, 24]).tobytes(), "cut short"),
        (
            PLY.format("ascii", "", XYZ).replace("vertex", "point").replace(" 2\n", " 0\n"),
            b"",
            "face property",
        ),
        (PLY.format("binary", "", XYZ), b"", "unknown format"),
    ],
)
def test_a_broken_file_is_refused_with_its_name_and_the_cause(tmp_path, header, body, cause):
    with pytest.raises(InputError, match=f"cloud: .*{cause}"):
        read(stored(tmp_path, header, body))


def test_damage_anywhere_gives_points_or_a_clear_error(tmp_path):
    random, refused = np.random.default_rng(0), 0
    PointCloud.from_xyz_points(np.tile(POINTS, (20, 1))).save(tmp_path / "a.pcd", Encoding.BINARY_COMPRESSED)
    files = [(PCD.format("ascii") + ROWS).encode(), (PLY.format("ascii", "", XYZ) + ROWS).encode()]
    for whole in [*files, (tmp_path / "a.pcd").read_bytes()] * 300:
        start = random.integers(len(whole))
        patch = random.choice([random.bytes(2), b"0", b" ", b"\n", b"9" * 30])
        try:
            damaged = whole[:start] + patch + whole[start + random.integers(9) :]
            assert read_points(stored(tmp_path, "", damaged)).shape[1] == 3
        except InputError:
            refused += 1
    assert refused > 300


def test_a_folder_gives_all_its_tiles_and_nothing_else(tmp_path):
    with pytest.raises(InputError, match="holds no"):
        read_points(tmp_path)
    (tmp_path / "a.PCD").write_text(PCD.format("ascii") + ROWS)
    for folder in ("pointcloud_map.pcd", ".trash"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "b.ply").write_text(PLY.format("ascii", "", XYZ) + ROWS)
    (tmp_path / "._a.pcd").write_text("left by macOS")
    (tmp_path / "pointcloud_map_metadata.yaml").write_text("x_resolution: 20")
    np.testing.assert_array_equal(read_points(tmp_path), np.tile(POINTS, (2, 1)))


@pytest.mark.parametrize(
    ("words", "expected"),
    [(("255.000000", "1e2"), np.uint8([255, 100])), (("nan", "300"), np.float64([np.nan, 300]))],
)
def test_integers_that_a_script_wrote_as_floats_keep_their_values(tmp_path, words, expected):
    text = PLY.format("ascii", "", XYZ + "property uchar red\n") + "1 2 3 {}\n4 5 6 {}\n".format(*words)
    np.testing.assert_array_equal(read(stored(tmp_path, text))["red"], expected, strict=True)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_random_vertices_come_back_from_each_form_of_ply(tmp_path, form):
    random, order = np.random.default_rng(0), ">" if "big" in form else "<"
    kinds = {"char": "i1", "uint8": "u1", "short": "i2", "uint": "u4", "float32": "f4", "double": "f8"}
    for _ in range(20):
        names = random.permutation(["x", "y", "z", "red", "time"]).tolist()
        chosen = dict(zip(names, random.choice(list(kinds), 5), strict=True))
        values = random.integers(0, 128, (random.integers(0, 30), 5))
        rows = np.array(list(map(tuple, values)), [(name, order + kinds[chosen[name]]) for name in names])
        text = "".join(" ".join(map(str, row)) + "\n" for row in values)
        properties = "".join(f"property {kind} {name}\n" for name, kind in chosen.items())
        header = PLY.format(form, "", properties).replace("vertex 2", f"vertex {len(values)}")
        cloud = read(stored(tmp_path, header, text.encode() if form == "ascii" else rows.tobytes()))
        np.testing.assert_array_equal(np.column_stack([cloud[name] for name in names]), values)
