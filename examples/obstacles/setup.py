from setuptools import setup

setup(
    name="obstacles",
    version="0.1.0",
    packages=[],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/obstacles"]),
        ("share/obstacles", ["package.xml"]),
        ("share/obstacles/launch", ["launch/depth.launch.xml", "launch/stereo.launch.xml"]),
    ],
)
