"""Benchmarks. A suite is a module here whose `run(session)` checks outputs, then yields results."""

SUITES = (
    "build",
    "compiling",
    "convolution",
    "cuda",
    "distribution",
    "fusion",
    "graph",
    "localisation",
    "ndt",
    "network",
    "node",
    "overhead",
    "stages",
    "stereo",
)
