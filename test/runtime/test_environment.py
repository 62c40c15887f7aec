import os
import random

from accel_ros.runtime.environment import cpu_threads


def test_the_tightest_of_any_quotas_sets_the_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "membership").write_text("1:name=systemd:/other\n0::/a/b\n")
    rng = random.Random(0)
    for _ in range(100):
        allowed = [64]
        for folder in ("", "a", "a/b"):
            quota, period = rng.randint(1000, 8_000_000), rng.choice([50_000, 100_000, 1_000_000])
            word = rng.choice([quota, quota, "max", -1, ""])
            (tmp_path / folder / "cpu.max").write_text(f"{word} {period}\n")
            allowed += [max(1, quota // period)] if word == quota else []
        assert cpu_threads(tmp_path, tmp_path / "membership") == min(allowed)
