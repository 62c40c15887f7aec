"""The localiser on simulated drives that have every fault. It checks the poses, then times a scan."""

from collections.abc import Callable, Iterator

import numpy as np

from accel_ros.bench.measure import Result, Session, Timing
from accel_ros.errors import AccelError
from accel_ros.ndt import NdtMatcher
from accel_ros.simulation import trial
from accel_ros.simulation.drive import Drive, Faults
from accel_ros.simulation.scenes import Corridor, Scene, Town, Warehouse

SCENES: dict[str, Callable[[int], Scene]] = {"town": Town, "corridor": Corridor, "warehouse": Warehouse}
FIRST_SEED = 100
DRIVES = 4  # in each scene, for each second that the session gives a workload
SECONDS = 21.0  # of a drive


def run(session: Session) -> Iterator[Result]:
    seeds = range(FIRST_SEED, FIRST_SEED + max(round(DRIVES * session.seconds), 1))
    for name in SCENES:
        yield measure(session, name, seeds)


def measure(session: Session, name: str, seeds: range) -> Result:
    outcomes: list[trial.Outcome] = []
    recoveries = []
    for seed in seeds:
        scene = SCENES[name](seed)
        faults = _faults(seed)
        followed = trial.follow(NdtMatcher(session.runtime, scene.map()), Drive(scene, faults, seed), SECONDS)
        recoveries += [
            trial.recovery(followed, end) for _, end in faults.blocked + faults.gaps + faults.blind
        ]
        outcomes += followed

    workload = f"Localiser, {name}, {len(outcomes)} scans"
    if misleading := sum(outcome.misleading for outcome in outcomes):
        raise AccelError(f"{workload}: {misleading} poses are over 0.5 m and three deviations wrong")
    right = [outcome for outcome in outcomes if outcome.right]
    refused = sum(not outcome.published for outcome in right)
    errors = [outcome.error for outcome in outcomes if outcome.published]
    note = (
        f"{len(errors)} poses, a median {np.median(errors):.3f} m off and none misleading; "
        f"{refused} of {len(right)} right poses refused; poses again within {max(recoveries):.1f} s"
    )
    return Result(workload, Timing.of([outcome.seconds for outcome in outcomes]), note=note)


def _faults(seed: int) -> Faults:
    """Each kind once, at a time that varies by up to a second."""
    delays = np.random.default_rng(seed).integers(0, 10, 7) / 10
    early, late, repeated, stall, blocked, gap, blind = np.add(delays, (1, 2, 3, 4, 6, 11, 16)).tolist()
    return Faults(
        early=(early,),
        late=(late,),
        repeated=(repeated,),
        stalls=((stall, stall + 0.5),),
        blocked=((blocked, blocked + 3),),
        gaps=((gap, gap + 2.5),),
        blind=((blind, blind + 2),),
    )
