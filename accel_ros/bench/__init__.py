"""Benchmarks. A suite is a module here whose `run(session)` checks outputs, then yields results."""

SUITES = ("build", "convolution", "fusion", "graph", "ndt", "network", "node", "overhead", "stages")
