import random
from pathlib import Path

from mutation import damaged

from accel_ros.pipeline.codegen.group import Tile
from accel_ros.pipeline.fusion import tuning


def test_any_damage_gives_a_usable_tile_or_the_default_with_a_warning(tmp_path, monkeypatch, caplog):
    good, rng = (Path(__file__).parents[1] / "fixtures/tuning-1.json").read_bytes(), random.Random(0)
    monkeypatch.setattr(tuning, "_path", lambda *_: tmp_path / "tile.json")
    for _ in range(1000):
        caplog.clear()
        (tmp_path / "tile.json").write_bytes(damaged(good, rng))
        tile = tuning.stored(None, None)
        assert min(tile.size or [0]) >= 1 or (tile == Tile() and "accel-ros tune" in caplog.text)
