import ast

import pytest

from accel_ros.cli import main
from accel_ros.workspace.package import Package


def test_the_package_declares_its_kernel_and_launches_its_own_executable(tmp_path):
    assert main(["new", str(tmp_path / "a folder/src/my_filter")]) == 0
    folder = tmp_path / "a folder/src/my_filter"
    assert list(folder.parent.iterdir()) == [folder]
    assert list(Package.at(folder).kernels) == ["my_filter/invert"]
    launch = ast.parse((folder / "launch/invert.launch.py").read_text())
    keywords = {node.arg: node.value for node in ast.walk(launch) if isinstance(node, ast.keyword)}
    assert keywords["package"].value == "my_filter"
    assert f'"{keywords["executable"].value} = my_filter.invert:main"' in (folder / "setup.py").read_text()


@pytest.mark.parametrize(
    "name", ["My-Package", "9lives", "a__b", "x", "class", "json", "numpy", "launch", ".."]
)
def test_a_name_that_could_not_work_is_refused(tmp_path, capsys, name):
    assert main(["new", f"{tmp_path}/src/{name}"]) == 2
    assert "name" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_existing_work_is_left_alone(tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/setup.py").write_text("precious")
    assert main(["new", str(tmp_path / "mine")]) == 2
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / "mine/setup.py").read_text() == "precious"


def test_the_cpp_package_names_its_own_kernel_and_component(tmp_path, capsys):
    """test/cpp/test_components.py builds and launches it, where there is rclcpp."""
    assert main(["new", "--cpp", str(tmp_path / "my_filter")]) == 0
    texts = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert (
        '"my_filter/invert"' in texts["invert.hpp"]
        and "NAME invert FILE kernels/invert.cl" in texts["CMakeLists.txt"]
    )
    assert all(
        "my_filter::InvertNode" in texts[name]
        for name in ("CMakeLists.txt", "invert_node.cpp", "invert.launch.py")
    )
    assert main(["new", "--cpp", str(tmp_path / "template")]) == 2
    assert "namespace" in capsys.readouterr().err
