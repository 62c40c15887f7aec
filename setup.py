from pathlib import Path

from setuptools import Distribution, setup

# The C++ library goes as source, which each user's package compiles.
SHARED = ("cmake", "firmware", "include", "launch", "rviz", "schemas", "src")


class WithData(Distribution):
    has_data = Distribution.has_data_files  # what an editable install asks, before it installs data files


def tree(folder: str, destination: str) -> list[tuple[str, list[str]]]:
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return [(str(destination / path.parent.relative_to(folder)), [str(path)]) for path in files]


setup(
    distclass=WithData,
    python_requires=">=3.10",  # colcon cannot read this one from setup.cfg
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/accel_ros"]),
        ("share/accel_ros", ["package.xml"]),
        # Wheels ignore `install_scripts`, so the executables that `ros2 run` looks for are data files.
        *tree("libexec", "lib/accel_ros"),
        *(item for folder in SHARED for item in tree(folder, f"share/accel_ros/{folder}")),
    ],
)
