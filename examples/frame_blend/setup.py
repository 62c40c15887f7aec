from setuptools import setup

setup(
    name="frame_blend",
    version="0.1.0",
    packages=["frame_blend"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/frame_blend"]),
        ("share/frame_blend", ["package.xml"]),
        ("share/frame_blend/launch", ["launch/blend.launch.xml"]),
    ],
    entry_points={"console_scripts": ["blend = frame_blend.blend:main"]},
)
