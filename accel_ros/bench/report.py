"""Writes a run of the benchmarks down: as JSON that says what it ran on, and as a chart."""

import contextlib
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from accel_ros.bench.measure import Footprint, Result, Skipped
from accel_ros.runtime.devices import Device
from accel_ros.runtime.environment import cpu_flags, cpu_threads

FORMAT = 1
PACKAGES = (
    "accel_ros",
    "numpy",
    "pyopencl",
    "opencv-python-headless",
    "opencv-python",
    "ros-rclpy",
    "rclpy",
    "small_gicp",
    "onnxruntime",
    "torch",
)


def summary(device: Device, outcomes: Sequence[Result | Footprint | Skipped]) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    models = (
        line.partition(":")[2]
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if line.startswith("model name")
    )
    return {
        "format": FORMAT,
        "hardware": {
            "device": str(device),
            "driver": device.driver,
            "cpu": next(models, platform.machine()).strip(),
            "threads": cpu_threads(),
            "vectors": next((name for name in ("avx512bw", "avx2", "asimd") if name in cpu_flags()), ""),
        },
        "versions": versions,
        "results": [
            asdict(r) | {"speedup": r.speedup, "met": r.met} for r in outcomes if isinstance(r, Result)
        ],
        "footprints": [asdict(f) | {"met": f.met} for f in outcomes if isinstance(f, Footprint)],
        "skipped": [asdict(s) for s in outcomes if isinstance(s, Skipped)],
    }


def line(outcome: Result | Footprint | Skipped) -> str:
    if isinstance(outcome, Skipped):
        return f"{outcome.workload}: skipped: {outcome.reason}"
    if isinstance(outcome, Footprint):
        verdict = "met" if outcome.met else "MISSED"
        return f"{outcome.workload}: {outcome.megabytes:.0f} MB; target {outcome.target:g} MB {verdict}"
    text = f"{outcome.workload}: {outcome.ours}"
    if outcome.peer:
        text += f"; {outcome.peer_name} {outcome.peer}; {outcome.speedup:.2f}x"
    if outcome.target is not None:
        unit, verdict = "x" if outcome.peer else " ms", "met" if outcome.met else "MISSED"
        text += f"; target {outcome.target:.3g}{unit} {verdict}"
    return f"{text}; {outcome.note}" if outcome.note else text


def chart(run: dict[str, Any], path: Path) -> None:
    """A bar for each speed-up in `run`, which is a `summary`."""
    from matplotlib.figure import Figure

    results = [result for result in run["results"] if result["peer"]][::-1]
    figure = Figure(figsize=(11, 1.4 + 0.28 * len(results)), layout="constrained")
    axes = figure.subplots()
    colours = ["#c4622d" if result["met"] is False else "#2b6ca3" for result in results]
    speedups = [result["speedup"] for result in results]
    axes.barh(range(len(results)), [speedup - 1 for speedup in speedups], left=1, color=colours, height=0.7)
    for row, (speedup, result) in enumerate(zip(speedups, results, strict=True)):
        median, p99 = (float(f"{result['ours'][key]:.3g}") for key in ("median_ms", "p99_ms"))
        label = f" {speedup:.2f}x  {median:g} ms (p99 {p99:g})"
        axes.text(max(speedup, 1), row, label, fontsize=8, verticalalignment="center")
    axes.set_yticks(range(len(results)), [f"{r['workload']} / {r['peer_name']}" for r in results], fontsize=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    low, high = min([1, *speedups]) / 1.2, max([1, *speedups])
    axes.set_xlim(low, high * (high / low) ** 0.5)  # room for the labels
    axes.margins(y=0.02)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("speed-up of the median; orange misses its target")
    hardware = "{device}, driver {driver}; {threads} threads of {cpu}".format_map(run["hardware"])
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    figure.suptitle(f"{hardware}\n{versions}", fontsize=8)
    figure.savefig(path, dpi=110)
