"""Benchmarks. A suite is a module here whose `run(session)` checks outputs, then yields results."""
