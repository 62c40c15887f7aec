"""What a build does and leaves alone. SPIR-V stands for any firmware here, since it compiles fastest."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from scratch_packages import python
from workspaces import FILL, FILLS_14, MANIFEST, write, write_package

from accel_ros.backends import UnavailableError
from accel_ros.builder import install
from accel_ros.builder.package import build, toolchains
from accel_ros.errors import CompileError, InputError
from accel_ros.workspace import index
from accel_ros.workspace.package import Package


@pytest.fixture(scope="module")
def spirv(need):
    need(shutil.which("llvm-spirv-15"), "llvm-spirv-15")
    return toolchains([index.firmware()["spirv"]])


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "prefix"))
    return write_package(tmp_path / "a b" / "p", FILLS_14)


@pytest.fixture
def built(source, spirv, tmp_path):
    def run(wanted=spirv, folder=source, **settings):
        """The identity of each artefact's file, which changes when it is written."""
        artefacts = build(Package.at(folder), tmp_path / "prefix", wanted, **settings)
        install.sources(Package.at(folder), tmp_path / "prefix")
        return {one.path: (one.path.stat().st_mtime_ns, one.record.sha256) for one in artefacts}

    return run


def test_only_a_change_of_source_header_define_compiler_or_artefact_rebuilds(source, spirv, built):
    last = built()
    write(source, FILLS_14)
    assert built() == last
    for change in (
        {"kernels/fill.cl": FILL.replace("*", "+").replace("int +", "int *")},
        {"include/value.h": "#define VALUE 8"},
        {"kernels/value.h": "#define VALUE 9"},
        {"accel.yaml": MANIFEST.replace("SCALE: 2", "SCALE: 3")},
    ):
        write(source, change)
        before, last = last, built()
        assert [sha for _, sha in last.values()] != [sha for _, sha in before.values()]
    next(iter(last)).write_bytes(b"damaged")
    assert (repaired := built()) != last
    assert (forced := built(force=True)) != repaired
    assert built({one: [replace(targets[0], compiler="newer")] for one, targets in spirv.items()}) != forced


def test_a_removed_kernel_leaves_nothing(source, built, tmp_path):
    assert built()
    write(source, {"accel.yaml": "format: 1"})
    assert not built()
    assert {path.name for path in (tmp_path / "prefix").rglob("*") if path.is_file()} == {"accel.yaml", "p"}


def test_another_firmwares_artefact_stays_until_it_is_stale(source, built):
    first = built()
    assert built({}) == first
    write(source, {"include/value.h": "#define VALUE 8"})
    assert built({}) == {}


def test_a_pipelines_artefact_is_stale_once_its_file_changes_even_beside_a_kernel_of_its_name(source, built):
    manifest = MANIFEST + "pipelines: [{name: fill, file: fill.yaml, encodings: mono8}]"
    write(source, {"accel.yaml": manifest, "fill.yaml": "{format: 1, stages: [{op: threshold, value: 3}]}"})
    first = built()
    assert len(first) > 1
    assert built({}) == first
    write(source, {"fill.yaml": "{format: 1, stages: [{op: box, size: 3}]}"})
    assert [path.name for path in built({})] == ["fill.spir64.spv"]


def test_a_source_is_never_removed_through_a_linked_folder(source, built, tmp_path):
    (tmp_path / "prefix/share/p").mkdir(parents=True)
    (tmp_path / "prefix/share/p/kernels").symlink_to(source / "kernels")
    built({})
    write(source, {"accel.yaml": "format: 1"})
    built({})
    assert (source / "kernels/fill.cl").read_text() == FILL
    assert not (tmp_path / "prefix/share/p/include/value.h").exists()


def test_a_compile_error_names_file_and_line_and_keeps_the_last_good_build(source, built):
    built()
    write(source, {"include/value.h": "#define VALUE 7\n\nint broken = ;\n"})
    with pytest.raises(
        CompileError, match=r"(?s)accel\.yaml:3: p/fill failed for spirv.*include/value\.h:3:"
    ):
        built()
    (artefact,) = index.artefacts("p/fill")
    assert artefact.read()
    assert artefact.record.matches(index.kernel("p/fill"))


def test_a_misspelt_entry_point_fails_the_build(source, built):
    write(source, {"kernels/fill.cl": FILL.replace("void fill", "void filll")})
    with pytest.raises(CompileError, match=r'has no kernel "fill" \(did you mean "filll"'):
        built()


def test_shell_characters_in_paths_and_defines_are_only_characters(source, built, tmp_path):
    name = "$(touch pwned); 'x'.cl"
    manifest = (
        f'format: 1\nkernels: [{{name: fill, file: "{name}", defines: {{TEXT: \'"`touch pwned` $HOME"\'}}}}]'
    )
    write(
        source,
        {
            name: "kernel void fill(global int *o) { constant char *s = TEXT; *o = *s; }",
            "accel.yaml": manifest,
        },
    )
    (path,) = built()
    assert path.is_file()
    assert dict(index.kernel("p/fill").defines) == {"TEXT": '"`touch pwned` $HOME"'}
    assert not list(tmp_path.rglob("pwned"))


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ("kill -SEGV $$", "clang-15 was killed by signal 11"),
        ("kill -SEGV $PPID", r"the compiler crashed \(Segmentation fault\)"),
        ("echo $$ > {pid}; exec sleep 600", "did not finish within 2 s"),
        ("exit 0", "left no kernel.bc"),
    ],
)
def test_a_compiler_that_crashes_hangs_or_leaves_no_file_fails_the_build(
    spirv, built, tmp_path, behaviour, message
):
    pid = tmp_path / "pid"
    script = f'#!/bin/sh\n[ "$1" = -dumpversion ] && exec echo 15.0.6\n{behaviour.format(pid=pid)}'
    write(tmp_path, {"sdk/bin/clang-15": script})
    timeout = 2 if "sleep" in behaviour else 120
    with pytest.raises(CompileError, match=message):
        built({replace(one, sdk=str(tmp_path / "sdk"), timeout=timeout): spirv[one] for one in spirv})
    if pid.exists():
        status, give_up = Path(f"/proc/{int(pid.read_text())}/cmdline"), time.monotonic() + 60
        while status.exists() and status.read_bytes():
            assert time.monotonic() < give_up, "the compiler outlived the build"
            time.sleep(0.05)


def test_a_missing_toolchain_names_the_package_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(
        UnavailableError, match=r"nvidia cannot be built here: clang-15 is not on PATH. Install clang-15"
    ):
        toolchains([index.firmware()["nvidia"]])


def vendor(tmp_path, name, parameters):
    manifest = "format: 1\nkernels: [{name: fill, file: k.cl, implements: p/fill, only: spirv}]"
    return write_package(
        tmp_path / name, {"accel.yaml": manifest, "k.cl": f"kernel void fill({parameters}) {{}}"}
    )


def test_a_vendors_kernel_must_have_the_originals_signature_and_be_the_only_one(built, tmp_path):
    built({})
    with pytest.raises(InputError, match=r"takes \(global float\*\), but p/fill.* takes \(global int\*\)"):
        built(folder=vendor(tmp_path, "wrong", "global float *out"))
    built()
    assert built(folder=vendor(tmp_path, "first", "global int *renamed"))
    with pytest.raises(
        InputError, match=r"second/fill .* and first/fill .* both implement p/fill for the firmware spirv"
    ):
        built(folder=vendor(tmp_path, "second", "global int *out"))


def test_a_misspelt_firmware_in_an_override_gets_a_warning(source, tmp_path):
    write(
        source, {"accel.yaml": MANIFEST.replace("{name", "{firmware: {nvida: {skip: true}, acme: {}}, name")}
    )
    done = python("-m", "accel_ros.builder", source, tmp_path / "prefix", "--firmware", "spirv")
    assert done.stderr.endswith('accel.yaml:3: unknown firmware "nvida" (did you mean "nvidia"?)\n')
    assert done.stderr.count("warning") == 1
