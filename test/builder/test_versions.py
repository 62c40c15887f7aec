import shutil
from pathlib import Path

from accel_ros.builder import toolchain, versions
from accel_ros.workspace import index


def test_the_drivers_are_asked_again_only_when_they_could_answer_differently(tmp_path, monkeypatch):
    cpu = index.firmware()["cpu"]
    targets, libraries = toolchain.probe_with_libraries(cpu)
    assert [path for path in libraries if "libOpenCL" in path.name]
    for folder in ("lib", "vendors"):
        (tmp_path / folder).mkdir()
    library, asked = Path(shutil.copy(libraries[0], tmp_path / "lib")), []
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.setattr(
        toolchain, "probe_with_libraries", lambda _: asked.append(1) or (targets * len(asked), [library])
    )
    answers = {versions.describe([cpu], tmp_path / "memo")}
    for change in (
        lambda: library.write_bytes(b"a later driver"),
        lambda: (tmp_path / "vendors/new.icd").write_text("libnew.so"),
        lambda: (tmp_path / "vendors/new.icd").write_text("libother.so"),
        lambda: monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7"),
    ):
        assert versions.describe([cpu], tmp_path / "memo") in answers
        change()
        answers.add(versions.describe([cpu], tmp_path / "memo"))
    assert len(answers) == len(asked) == 5
