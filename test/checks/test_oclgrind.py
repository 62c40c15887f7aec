import random

from mutation import damaged

from accel_ros.checks.oclgrind import findings

KINDS = {
    "Invalid wait event": "error",
    "Invalid read of size 4 at global memory address 0x{:x}": "out-of-bounds",
    "Write-write data race at local memory address 0x{:x}": "race",
}
BODY = (
    "\n\tKernel: k\n\tEntity: Global({},0,0) Local(0,0,0)\n\tAt line {} (column 3) of a b.cl:\n\t  x = y;\n\n"
)


def test_each_fault_of_any_log_is_found_once_and_a_damaged_log_is_still_read():
    rng, locate = random.Random(0), "{}:{}".format
    for _ in range(200):
        faults = [(rng.choice(list(KINDS)), rng.randint(1, 4)) for _ in range(rng.randint(1, 8))]
        log = "".join(
            title.format(item) + BODY.format(item, line) for item, (title, line) in enumerate(faults)
        )
        expected = [(KINDS[title], f"a b.cl:{line}") for title, line in dict.fromkeys(faults)]
        assert [(one.kind, one.place) for one in findings(log, locate, "?")] == expected
        spoilt = damaged(log.encode(), rng).decode(errors="replace")
        assert len(findings(spoilt, locate, "?")) <= len(expected) + 1
