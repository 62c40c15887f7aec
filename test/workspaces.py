"""A workspace in a temporary folder, built by the real colcon."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
NOT_SOURCE = shutil.ignore_patterns(
    ".*", "build", "install", "log", "test", "examples", "*.egg-info", "__pycache__"
)
FILL = '#include "value.h"\nkernel void fill(global int *out) { out[get_global_id(0)] = VALUE * SCALE; }\n'
MANIFEST = (
    "format: 1\nkernels:\n  - {name: fill, file: kernels/fill.cl, include: include, defines: {SCALE: 2}}\n"
)
FILLS_14 = {"accel.yaml": MANIFEST, "kernels/fill.cl": FILL, "include/value.h": "#define VALUE 7\n"}
SETUP = """
from setuptools import setup
setup(name="{0}", version="0.0.0", packages=[], data_files=[
    ("share/ament_index/resource_index/packages", ["resource/{0}"]), ("share/{0}", ["package.xml"]), {1}])
"""
CMAKE = """
cmake_minimum_required(VERSION 3.19)
project({0} NONE)
find_package(ament_cmake REQUIRED)
find_package(accel_ros REQUIRED)
{1}
ament_package()
"""
LAUNCH = """
import sys
from accel_ros import Runtime
runtime = Runtime("cpu")
kernel, out = runtime.kernel(sys.argv[1]), runtime.zeros(4, "i4")
kernel(out, global_size=4)
print(out.download()[3], kernel.origin)
"""


def write(folder, files):
    for relative, text in files.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_text(textwrap.dedent(text).lstrip("\n"))
        (folder / relative).chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def write_package(folder, files, exports='manifest="accel.yaml"', depends=(), cmake=None, data_files=""):
    """An ament_python package, or with `cmake` (lines for its CMakeLists.txt) an ament_cmake one."""
    name = folder.name
    xml = f"""<package format="3"><name>{name}</name><version>0.0.0</version><description>-</description>
        <maintainer email="nobody@example.org">nobody</maintainer><license>Apache-2.0</license>
        {"".join(f"<depend>{one}</depend>" for one in ("accel_ros", *depends))}
        <export><build_type>ament_{"python" if cmake is None else "cmake"}</build_type>
        {f"<accel_ros {exports}/>" if exports else ""}</export></package>"""
    python = {"setup.py": SETUP.format(name, data_files), f"resource/{name}": ""}
    build = python if cmake is None else {"CMakeLists.txt": CMAKE.format(name, cmake)}
    return write(folder, {"package.xml": xml, **build, **files})


class Workspace:
    def __init__(self, root, python=sys.executable):
        self.root, self.python = root, python
        (root / "src").mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.endswith("_PREFIX_PATH")}
        self.env |= {
            "PATH": f"{Path(python).parent}:{os.environ['PATH']}",
            "COLCON_HOME": str(root / ".colcon"),
        }

    def add(self, name, files=FILLS_14, **settings):
        return write_package(self.root / "src" / name, files, **settings)

    def add_checkout(self):
        """accel_ros as source, with the generic kernel alone: building all of ours takes a minute."""
        copy = shutil.copytree(CHECKOUT, self.root / "src/accel_ros", ignore=NOT_SOURCE)
        for manifest in copy.glob("accel_ros/**/accel.yaml"):
            if manifest.parent.name != "pipeline":
                manifest.unlink()

    def add_example(self, name):
        return shutil.copytree(CHECKOUT / "examples" / name, self.root / "src" / name)

    def run(self, *command, status=0, sourced=True, **env):
        """All that the command printed. It must end with `status`."""
        shell = [
            "sh",
            "-c",
            'COLCON_CURRENT_PREFIX="$PWD/install"; . install/local_setup.sh; exec "$@"',
            "sh",
        ]
        done = subprocess.run(
            [*(shell if sourced else []), *map(str, command)],
            cwd=self.root,
            env=self.env | env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def colcon(self, *words, **settings):
        """A failure must show on colcon's default handlers. Of a success, all output is wanted."""
        if words[0] in ("build", "test") and not settings.get("status"):
            words += ("--event-handlers", "console_direct+", "console_stderr-")
        return self.run(self.python, "-m", "colcon", *words, sourced=False, **settings)

    def launch(self, kernel, **env):
        """The value that a `fill` kernel writes, and where the kernel came from."""
        value, origin = self.run(self.python, "-c", LAUNCH, kernel, **env).split()[-2:]
        return int(value), origin

    def artefacts(self):
        listed = json.loads(self.run("accel-ros", "kernels", "--json"))
        return {one["name"]: one["artefacts"] for one in listed if not one["name"].startswith("accel_ros/")}
