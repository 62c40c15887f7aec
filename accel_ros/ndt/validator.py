"""Decides whether a search ended at the right pose, and how far to trust it.

An optimiser also comes to rest in wrong places, so the validator asks three questions. Do the points that
meet the map's surfaces lie on them, in every direction? Along which directions could the scan slide
unnoticed? And does another pose nearby fit as well? Most matches are plainly right, and the optimiser's own
rating shows that at no cost.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from accel_ros.geometry import pose
from accel_ros.ndt import hypotheses
from accel_ros.ndt.alignment import Alignment
from accel_ros.ndt.evidence import WEAK, Evidence, Motions
from accel_ros.ndt.hypotheses import Region
from accel_ros.ndt.profile import Profile
from accel_ros.ndt.repetition import Repetition
from accel_ros.ndt.scan import Scan
from accel_ros.ndt.search import Fit, Search

MIN_OVERLAP = 0.1  # of the scan's points
_MIN_POINTS = 30
_PLANE_SUPPORT = 0.01  # the edges of a plane can give it up to this much
_PLANE = "degenerate: the scan is a single plane, which can slide over the map"
_SURE = 0.75  # a rating that wrong matches reach only where the map repeats itself
_NEARBY = 5.0  # m; how far from a match other poses are always looked for
_FEW_ITERATIONS = 10  # after more, a fit that has not settled may just be sliding along a weak direction
_MAX_STARTS = 320
_START_POINTS = 384
_PROMISING = 0.6  # of the best hypothesis's votes
_QUARTER_TURNS = math.pi / 2 * np.arange(1, 4)  # after which a room looks much the same


@dataclass(frozen=True, eq=False)
class Verdict:
    alignment: Alignment
    ties: Sequence[np.ndarray] = ()  # separate poses that fit as well; the covariance covers them
    better: np.ndarray | None = None  # a pose that fits better, for which the match was refused
    free: Sequence[np.ndarray] = ()  # the motions along which the scan could not correct the guess

    def unless_tied(self, region: Region | None = None) -> Verdict:
        """Refuses a match that has a tie, unless the region holds the match and none of its ties."""
        ties = self.ties
        if region is not None and region.contains(self.alignment.transform):
            ties = [tie for tie in ties if region.contains(tie)]
        if not (self.alignment.converged and ties):
            return self
        return replace(self, alignment=_ambiguous(self.alignment, ties[0], "also fits"))


class Validator:
    def __init__(self, search: Search, min_score: float) -> None:
        self._search = search
        self._min_score = min_score
        self._resolution = resolution = search.voxels.resolution
        self.nearby = min(max(_NEARBY, 4 * resolution), 10 * resolution)
        self._repetition = Repetition(search, self.nearby)

    def is_obvious(self, scan: Scan, fit: Fit) -> bool:
        """Whether the fit needs no `validate`, from whatever guess it came."""
        return self._is_firm(scan, fit, _SURE) and not self._repetition.near(fit.middle)

    def degeneracy(self, scan: Scan) -> str:
        """Why the scan could be placed nowhere, if that is so."""
        if scan.flat:
            return _PLANE
        if (count := len(scan.downsampled.host)) < _MIN_POINTS:
            return f"degenerate: the scan has only {count} separate points"
        return ""

    def validate(
        self, scan: Scan, fit: Fit, region: Region, expected: bool, candidates: Sequence[np.ndarray] = ()
    ) -> Verdict:
        """`region` is where the scan can have been taken, and `candidates` are more hypotheses to try.

        A fit is `expected` if it merely confirms the region's centre, as those of a tracked vehicle do.
        """
        match = Alignment.of(fit)
        if fault := self._fault(scan, fit):
            return self._refusal(match, fault)
        others = [*candidates, *region.aliases]
        tracked = expected and region.radius <= self._resolution
        unique = tracked or (
            expected and region.radius <= self.nearby and not self._repetition.near(fit.middle)
        )
        if unique and not others and self._is_firm(scan, fit, self._min_score):
            return Verdict(match)

        if fault := self.degeneracy(scan):
            return self._refusal(match, fault)
        downsampled = scan.downsampled
        evidence = Evidence(self._search, downsampled, fit.transform[None])
        score = evidence.score()
        obstructed = expected and score < self._min_score
        if obstructed:
            score = evidence.score(rays=downsampled.host @ fit.transform[:3, :3].T)
        match = replace(match, score=score)
        if score < self._min_score:
            fault = f"poor fit: the score is {score:.2f}, and a match needs {self._min_score:g}"
            return self._refusal(match, fault)
        weak = self._weak_directions(downsampled, evidence, fit.transform)
        if not (fit.settled or weak):
            return self._refusal(match, f"still moving after {fit.iterations} iterations")

        if obstructed:
            # Traffic may explain the points that miss the map, but then the match must win on all the rest.
            # The traffic has also pulled on the optimiser, by up to about half a voxel.
            pull = np.diag([1, 1, 1, 0, 0, 0]) * (self._resolution / 4) ** 2
            match = replace(match, covariance=match.covariance + pull)
            return self._weighed(scan, match, replace(region, certain=False), weak, others).unless_tied()
        if unique and not (others or weak):
            return Verdict(match)
        # A region that is long only in a weak direction needs no hypotheses but those along that direction.
        if expected and region.width <= self._resolution:
            tracked |= any(region.extent(direction) > 0.99 * region.radius for direction in weak)
        return self._weighed(scan, match, region, weak, others, tracked)

    def _weighed(
        self,
        scan: Scan,
        match: Alignment,
        region: Region,
        weak: list[np.ndarray],
        others: list[np.ndarray],
        tracked: bool = False,
    ) -> Verdict:
        """Slides a match along its weak directions, and then compares it with other hypotheses."""
        verdict = Verdict(match)
        reach = 1.5 * self._resolution if tracked else self.nearby
        for direction in weak:
            verdict = self._slid(scan.downsampled, verdict, direction, region, reach)
        if tracked and not others:
            return verdict
        transform = verdict.alignment.transform
        optima = self._optima(scan, transform, region, tracked, others)
        if weak and not tracked:
            optima = np.array([*optima, self._reversed(scan, transform, weak[0])])
        return self._compared(scan.downsampled, verdict, optima, region)

    def _is_firm(self, scan: Scan, fit: Fit, score: float) -> bool:
        """The optimiser's rating counts every doubt against a fit, so a high one can be believed."""
        rated = fit.score >= max(score, self._min_score) and fit.support >= WEAK
        return rated and fit.settled and not self._fault(scan, fit)

    def _fault(self, scan: Scan, fit: Fit) -> str:
        if fit.overlap < MIN_OVERLAP:
            return f"too little overlap: {fit.overlap:.0%} of the scan is near the map; check the guess"
        if fit.support < _PLANE_SUPPORT and scan.flat:
            return _PLANE
        if not fit.settled and fit.iterations < _FEW_ITERATIONS:
            return f"still moving after {fit.iterations} iterations"
        return ""

    def _refusal(self, match: Alignment, reason: str) -> Verdict:
        if cause := self._search.voxels.fault:
            reason = f"{reason}; {cause}"
        return Verdict(match.refused(reason))

    def _weak_directions(
        self, downsampled: Scan, evidence: Evidence, transform: np.ndarray
    ) -> list[np.ndarray]:
        """Those that few flat surfaces resist, and along which the optimiser fails to undo a push."""
        motions = Motions(downsampled, transform)
        weak = []
        for direction in evidence.weak_directions(motions.levers):
            pushed = motions.along(direction, np.array([-0.75, 0.75]) * self._resolution)
            ends = self._search.optima(downsampled, pushed)
            if any(abs(direction @ motions.to(end)) > self._resolution / 8 for end in ends):
                weak.append(direction)
        return weak

    def _slid(
        self, downsampled: Scan, verdict: Verdict, direction: np.ndarray, region: Region, reach: float
    ) -> Verdict:
        """Moves a match along a weak direction, to where the scan belongs or else to the region's centre."""
        match = verdict.alignment
        motions = Motions(downsampled, match.transform)
        guess = direction @ motions.to(region.centre)
        extent = region.extent(direction)
        profile = Profile.of(
            self._search, downsampled, motions, direction, guess, max(reach, abs(guess) + extent)
        )
        deviation = profile.deviation
        free = verdict.free
        if profile.free:
            deviation = max(deviation, extent)
            free = [*free, direction]
        lengths = [deviation, *((tie - profile.offset) / 2 for tie in profile.ties)]
        # Sliding is not exact, which costs some accuracy in every other direction.
        inexact = self._resolution / 20 * np.eye(6)
        covariance = match.covariance + motions.covariance(np.vstack([np.outer(lengths, direction), inexact]))
        slid, *ties = motions.along(direction, np.array([profile.offset, *profile.ties]))
        if profile.free:
            ties = []
        match = replace(match, transform=slid, covariance=covariance)
        return Verdict(match, [*verdict.ties, *ties], free=free)

    def _reversed(self, scan: Scan, transform: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The best pose along a weak direction that faces the other way."""
        (turned,) = self._search.optima(scan.downsampled, _about_middle(scan, transform, np.array([math.pi])))
        motions = Motions(scan.downsampled, turned)
        back = direction[:3] @ (transform - turned)[:3, 3]  # which puts the sensor where it was
        offsets = back + np.arange(-self.nearby, self.nearby, self._resolution / 3)
        poses = motions.along(direction, offsets)
        return poses[Evidence(self._search, scan.downsampled, poses).votes.argmax()]

    def _optima(
        self, scan: Scan, transform: np.ndarray, region: Region, tracked: bool, others: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Where the optimiser ends from starts round the match, all over the region, and at `others`."""
        resolution = self._resolution
        transform = _snapped(transform, scan)  # so that the matches of a batch that agree share the work
        starts = [*others]
        if not tracked:
            offsets = hypotheses.lattice(
                resolution, max(self.nearby, min(2 * region.radius, 60 * resolution))
            )
            wanted = np.hypot(*offsets.T) <= self.nearby
            if region.radius > self.nearby:
                wanted |= region.covers(transform[:2, 3] + offsets)
            starts.extend(hypotheses.translated(transform, offsets[wanted][:_MAX_STARTS]))
            starts.extend(_about_middle(scan, transform, _QUARTER_TURNS))

        key = np.array(starts).tobytes()
        if key not in scan.optima:
            sample = scan.downsampled.first(_START_POINTS)
            rough = hypotheses.distinct(
                self._search.optima(sample, np.array(starts)), scan.pivot, resolution / 2
            )
            # A sample weeds out most starts. The rest get more points, so that none loses by being inexact.
            votes = Evidence(self._search, sample, rough).votes
            scan.optima[key] = self._search.optima(scan.downsampled, rough[votes >= _PROMISING * votes.max()])
        return scan.optima[key]

    def _compared(self, downsampled: Scan, verdict: Verdict, optima: np.ndarray, region: Region) -> Verdict:
        """Compares a match with other optima."""
        match = verdict.alignment
        motions = Motions(downsampled, match.transform)
        evidence = Evidence(self._search, downsampled, np.array([match.transform, *optima]))
        outcomes = evidence.compare()[1:]
        free = np.reshape(verdict.free, (-1, 6))
        ties = [*verdict.ties]
        deviations = []
        for index in np.argsort(-evidence.votes[1:], kind="stable"):
            if outcomes[index] < 0:
                continue
            other = optima[index]
            motion = motions.to(other)
            apart = np.linalg.norm(motion - free.T @ (free @ motion))
            if apart < min(self._resolution, 1) / 2:
                continue
            if outcomes[index] > 0:
                return Verdict(_ambiguous(match, other, "fits better"), better=other)
            possible = region.admits(other, self._resolution) or not region.contains(match.transform)
            if possible and hypotheses.angle(other, match.transform) <= region.yaw:
                deviations.append(motion / 2)
                if apart > self._resolution:
                    ties.append(other)
        covariance = match.covariance + motions.covariance(np.reshape(deviations, (-1, 6)))
        return replace(verdict, alignment=replace(match, covariance=covariance), ties=ties)


def _about_middle(scan: Scan, transform: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    placed = scan.sample @ transform[:3, :3].T + transform[:3, 3]
    return hypotheses.rotated(transform, yaws, np.percentile(placed, (2, 98), axis=0).mean(axis=0))


def _snapped(transform: np.ndarray, scan: Scan) -> np.ndarray:
    step = scan.resolution / 4
    pivot = np.rint((transform[:3, :3] @ scan.pivot + transform[:3, 3]) / step) * step
    snapped = pose.from_twist((0, 0, 0), np.rint(pose.rotation_vector(transform) / 0.01) * 0.01)
    snapped[:3, 3] = pivot - snapped[:3, :3] @ scan.pivot
    return snapped


def _ambiguous(match: Alignment, other: np.ndarray, how: str) -> Alignment:
    metres, degrees = pose.error(other, match.transform)
    return match.refused(f"ambiguous: the scan {how} {metres:.1f} m and {degrees:.0f} degrees from here")
