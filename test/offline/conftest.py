import signal

import pytest

from accel_ros.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(pipeline, *words):
        (tmp_path / "p.yaml").write_text(f"format: 1\n{pipeline}\n")
        return main(["run", "p.yaml", *map(str, words)])

    return run
