"""Writes small packages, builds them into a prefix without colcon, and runs `accel-ros` on the result."""

import os
import subprocess
import sys
import textwrap


def build(folder, name, files, prefix, *firmware, exports='manifest="accel.yaml"'):
    """With no firmware, only the sources are installed."""
    xml = f'<package format="3"><name>{name}</name><export><accel_ros {exports}/></export></package>'
    for relative, text in {"package.xml": xml, **files}.items():
        path = folder / name / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(0o755 if relative.endswith(".sh") else 0o644)
    flags = ["--firmware", *firmware] if firmware else ["--skip"]
    return python("-m", "accel_ros.builder", folder / name, prefix, *flags, sourced=prefix, status=None)


def accel(*words, **settings):
    return python("-m", "accel_ros.cli", *words, **settings)


def python(*words, sourced="", status=0, env=None, wrapper=()):
    """The finished process, which must have ended with `status` unless that is None."""
    command = list(map(str, [*wrapper, sys.executable, *words]))
    env = os.environ | {"AMENT_PREFIX_PATH": str(sourced)} | (env or {})
    done = subprocess.run(command, env=env, text=True, capture_output=True)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done
