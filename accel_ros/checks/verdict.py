"""Runs each check everywhere, simulator first, and compares the results with the first of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np

from accel_ros.checks.declared import Check, PipelineCase
from accel_ros.checks.oclgrind import Finding
from accel_ros.checks.trial import Outcome, Trial
from accel_ros.checks.worker import Worker
from accel_ros.declarations.cases import LaunchCase

TOLERANCE = 1e-5


@dataclass(frozen=True)
class Site:
    """A device to run on."""

    name: str
    selector: str
    simulated: bool = False
    posing_as: str | None = None


# Python code picks kernels and schedules by the type of device, so the simulator plays both.
OCLGRIND = (Site("Oclgrind", "oclgrind", True, "cpu"), Site("Oclgrind as a GPU", "oclgrind", True, "gpu"))


@dataclass
class Verdict:
    name: str
    ran: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each with its reason
    findings: list[Finding] = field(default_factory=list)


def run_checks(checks: Iterable[Check], sites: Sequence[Site], timeout: float) -> Iterator[Verdict]:
    with ExitStack() as stack:
        workers = {kind: stack.enter_context(closing(Worker(kind, timeout))) for kind in (True, False)}
        for check in checks:
            yield _run_everywhere(check, sites, workers)


def _run_everywhere(check: Check, sites: Sequence[Site], workers: dict[bool, Worker]) -> Verdict:
    verdict = Verdict(check.label)
    reference: tuple[str, Outcome] | None = None
    for version in check.versions:
        for site in sites:
            if site.posing_as == "gpu" and isinstance(check.case, LaunchCase):
                continue
            where = f"{version.label} on {site.name}" if version.label else site.name
            outcome, findings = workers[site.simulated].run(
                Trial(check, version, site.selector, site.posing_as)
            )
            # Nobody chose a pipeline's case, and a network may be far too much for a simulator.
            too_slow = site.simulated and isinstance(check.case, PipelineCase) and outcome.timed_out
            if (outcome.skipped or too_slow) and not findings:
                verdict.skipped.append(f"{where}: {outcome.skipped or outcome.error}")
                continue
            verdict.ran.append(where)
            if outcome.error:
                findings.append(Finding("error", check.place(version), outcome.error))
            verdict.findings += [Finding(one.kind, one.place, f"{where}: {one.message}") for one in findings]
            if findings:
                break  # such a kernel could hang a real GPU, and its results mean nothing
            reference = reference or (where, outcome)
            for message in _differences(check, outcome.arrays, reference[1].arrays):
                message = f"{where} differs from {reference[0]}: {message}"
                verdict.findings.append(Finding("difference", check.place(version), message))
    return verdict


def _differences(check: Check, found: dict[str, np.ndarray], wanted: dict[str, np.ndarray]) -> Iterator[str]:
    if found.keys() != wanted.keys():
        yield f"it gives {', '.join(found)}, not {', '.join(wanted)}"
        return
    for name, array in found.items():
        reference = wanted[name]
        if array.shape != reference.shape:
            yield f'"{name}" has the shape {array.shape}, not {reference.shape}'
        elif len(wrong := np.argwhere(np.atleast_1d(~_close(check, array, reference)))):
            first = tuple(wrong[0].tolist())
            value = np.atleast_1d(array)[first]
            expected = np.atleast_1d(reference)[first]
            yield f"{name}{list(first)} is {value}, not {expected} ({len(wrong)} of {array.size} differ)"


def _close(check: Check, array: np.ndarray, reference: np.ndarray) -> np.ndarray:
    tolerance = check.case.tolerance
    is_float = reference.dtype.kind == "f"
    if tolerance is None and not is_float:
        return array == reference
    wide = reference.astype(float)
    allowed = np.abs(wide[np.isfinite(wide)]).max(initial=0) * (TOLERANCE if tolerance is None else tolerance)
    if isinstance(check.case, PipelineCase) and not is_float:
        allowed = 1  # devices divide and round differently
    return np.isclose(array.astype(float), wide, rtol=0, atol=allowed, equal_nan=True)
