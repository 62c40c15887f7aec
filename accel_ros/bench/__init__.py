"""Benchmarks. A suite is a module here whose `run(session)` checks outputs, then yields results."""

SUITES = (
    "build",
    "clouds",
    "compiling",
    "components",
    "convolution",
    "cuda",
    "detector",
    "distribution",
    "fusion",
    "graph",
    "library",
    "localisation",
    "ndt",
    "network",
    "node",
    "overhead",
    "stages",
    "stereo",
)
