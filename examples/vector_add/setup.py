from setuptools import setup

setup(
    name="vector_add",
    version="0.1.0",
    packages=["vector_add"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/vector_add"]),
        ("share/vector_add", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["vadd = vector_add.vadd:main"]},
)
