import json
import shutil
from xml.etree import ElementTree

import pytest
from scratch_packages import accel, build

from accel_ros.runtime.devices import matching
from accel_ros.workspace import index

SHAPES = "{global_size: 60, local_size: 4, arguments: {a: {shape: 60}, b: {shape: 60}}}"
FILES = {
    "accel.yaml": f"""
        format: 1
        kernels:
          - {{name: twice, file: all.cl, check: &case {SHAPES}}}
          - {{name: past_end, file: all.cl, check: *case}}
          - {{name: racy, file: all.cl, check: *case}}
          - {{name: fickle, file: all.cl, check: *case}}
          - {{name: misspelt, file: all.cl, entry: twice, check: {{global_size: 1, arguments: {{aa: 1}}}}}}
          - {{name: called, file: all.cl, entry: twice, check: [call: "cases:crash", call: "cases:twice"]}}
          - {{name: endless, file: endless.cl, check: *case}}
          - {{name: mended, file: all.cl, check: *case}}
          - {{name: idle, file: all.cl, entry: twice}}
        pipelines:
          - {{name: soften, file: soften.yaml, encodings: [mono8]}}
          - {{name: thin, file: thin.yaml, encodings: [xyz]}}
    """,
    "next.h": """
        inline float next(global const float *restrict a, int i)
        {
            return a[i + 1];
        }
    """,
    "all.cl": """
        #include "next.h"
        #define i get_global_id(0)
        kernel void twice(global const float *a, global float *b) { b[i] = 2 * a[i]; }
        kernel void past_end(global const float *a, global float *b) { b[i] = next(a, i); }
        kernel void racy(global const float *a, global float *b) {
            local float tile[4];
            tile[get_local_id(0)] = a[i];
            b[i] = tile[3 - get_local_id(0)];
        }
        kernel void fickle(global const float *a, global float *b) {
        #ifdef POCL_DEVICE_ADDRESS_BITS
            if (i == 7) b[i] = 1;
        #endif
        }
        kernel void mended(global const float *a, global float *b) {
            const int4 lanes = (int4)(0, 1, 2, 3) + (int)i, at = max(min(lanes, 59), 2) + clamp(lanes, 0, 0);
            b[i] = a[at.y] + a[at.w] + ldexp((float4)a[i], 2).w;
        #if defined(cl_khr_subgroups) || defined(cl_intel_subgroups)
            b[i] += sub_group_reduce_add(0);
        #endif
        }
    """,
    "endless.cl": "kernel void endless(volatile global float *a, global float *b) { while (a[0] < 2) {} }",
    "soften.yaml": "{format: 1, stages: [{op: gaussian, size: 3, sigma: 1}, {op: resize, scale: 0.5}]}",
    "thin.yaml": "{format: 1, inputs: {name: points, type: cloud}, stages: [{op: voxel_grid, leaf_size: 1}]}",
    "cases.py": """
        import os

        def crash(runtime):
            os.abort()

        def twice(runtime):
            a, b = runtime.zeros(5, "f4"), runtime.empty(5, "f4")
            runtime.kernel("faults/called")(a, b, global_size=5)
            return {"b": b}
    """,
}
VENDOR = {
    "accel.yaml": """
        format: 1
        kernels:
          - {name: sum, file: v.cl, implements: faults/twice, only: [kv260]}
          - {name: square, file: v.cl, implements: faults/twice, only: [amd]}
          - {name: alien, file: alien.cl, implements: faults/twice, only: [nvidia]}
    """,
    "v.cl": """
        #define i get_global_id(0)
        kernel void sum(global const float *x, global float *y) { y[i] = x[i] + x[i]; }
        kernel void square(global const float *x, global float *y) { y[i] = x[i] * x[i]; }
    """,
    "alien.cl": "kernel void alien(global const float *x, global float *y) { vendor_channel c; }",
}


@pytest.fixture(scope="module")
def folder(need, tmp_path_factory):
    need(shutil.which("oclgrind"), "Oclgrind")
    folder = tmp_path_factory.mktemp("check")
    for name, files, prefix in (("faults", FILES, "install"), ("vendor", VENDOR, "overlay")):
        done = build(folder, name, files, folder / prefix)
        assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def report(folder):
    names = ["twice", "past_end", "racy", "fickle", "misspelt", "called", "idle", "mended", "soften"]
    flags = ["--json", "--junit", folder / "junit.xml"]
    environment = {"PYTHONPATH": str(folder / "faults")}
    done = accel("check", "faults", *names, *flags, sourced=folder / "install", status=1, env=environment)
    assert "are declared for faults/idle" in done.stderr
    return {verdict["name"].removeprefix("faults/"): verdict for verdict in json.loads(done.stdout)}


def only_finding(verdict):
    (finding,) = verdict["findings"]
    return finding["kind"], finding["place"].rpartition("/")[2], finding["message"]


def test_a_right_kernel_passes_under_oclgrind_and_on_the_cpu(report, cpu):
    assert report["twice case 1"]["findings"] == []
    assert {"Oclgrind", str(cpu.device)} <= set(report["twice case 1"]["ran"])


def test_oclgrinds_own_faults_are_not_blamed_on_the_kernel(report):
    assert report["mended case 1"]["findings"] == []


def test_a_read_one_past_the_end_is_found_in_its_header_and_kept_from_real_devices(report):
    kind, place, message = only_finding(report["past_end case 1"])
    assert (kind, place) == ("out-of-bounds", "next.h:3")
    assert "work-item (59,0,0)" in message
    assert report["past_end case 1"]["ran"] == ["Oclgrind"]


def test_a_missing_barrier_is_a_race_with_both_lines(report):
    kind, place, message = only_finding(report["racy case 1"])
    assert kind == "race"
    assert "all.cl:7" in place + message and "all.cl:8" in place + message


def test_a_result_that_depends_on_the_device_is_found_with_its_index(report):
    kind, place, message = only_finding(report["fickle case 1"])
    assert (kind, place) == ("difference", "all.cl:10")
    assert "b[7] is 1.0" in message and "1 of 60" in message


def test_a_misspelt_argument_names_its_line(report):
    assert 'accel.yaml:7: faults/misspelt has no argument "aa"' in only_finding(report["misspelt case 1"])[2]


def test_a_crash_fails_its_case_alone(report):
    assert "Aborted" in only_finding(report["called case 1"])[2]
    assert report["called case 2"]["findings"] == []


def test_a_declared_pipeline_runs_with_both_schedules(report):
    assert report["soften on mono8"]["findings"] == []
    assert report["soften on mono8"]["ran"][:2] == ["Oclgrind", "Oclgrind as a GPU"]


def test_a_declared_pipeline_of_clouds_is_skipped_with_the_reason(folder):
    (verdict,) = json.loads(accel("check", "faults", "thin", "--json", sourced=folder / "install").stdout)
    assert (verdict["ran"], verdict["findings"]) == ([], [])
    assert 'its input "points" is a cloud' in verdict["skipped"][-1]


def test_the_junit_report_counts_the_failures(report, folder):
    suite = ElementTree.parse(folder / "junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("9", "5")


def test_a_kernel_that_never_returns_fails_at_the_time_out(folder):
    done = accel("check", "faults", "endless", "--timeout", 1, sourced=folder / "install", status=1)
    assert "endless.cl:1: error: Oclgrind: it did not finish within 1 s" in done.stdout


@pytest.mark.parametrize("words", [["vendor"], ["faults", "twice"]])
def test_a_vendors_version_is_held_to_the_original(folder, words):
    done = accel("check", *words, "--json", sourced=f"{folder}/overlay:{folder}/install", status=1)
    verdicts = json.loads(done.stdout)
    ran, skipped, findings = ([x for v in verdicts for x in v[key]] for key in ("ran", "skipped", "findings"))
    assert "vendor/sum on Oclgrind" in ran
    assert (
        all("vendor/alien" in reason and "does not compile here" in reason for reason in skipped) and skipped
    )
    assert {(finding["kind"], finding["place"].rpartition("/")[2]) for finding in findings} == {
        ("difference", "v.cl:3")
    }


def test_unknown_names_are_usage_errors(folder):
    assert "no package" in accel("check", "fault", sourced=folder / "install", status=2).stderr
    assert "faults/twice" in accel("check", "faults", "twise", sourced=folder / "install", status=2).stderr


def test_without_oclgrind_the_command_fails_and_the_report_skips(folder, tmp_path):
    if matching("oclgrind"):
        pytest.skip("Oclgrind is installed as a driver")
    (tmp_path / "ld").symlink_to(shutil.which("ld"))
    settings = {"sourced": folder / "install", "env": {"PATH": str(tmp_path)}}
    assert "apt install oclgrind" in accel("check", "faults", "twice", status=1, **settings).stderr
    accel("check", "faults", "twice", "--junit", tmp_path / "junit.xml", **settings)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("skipped") == "1"


def test_our_own_kernels_have_cases_and_pass_them(need):
    need(shutil.which("oclgrind"), "Oclgrind")
    lines = accel("check", "accel_ros").stdout.splitlines()
    assert {line.split()[1] for line in lines if line.startswith("ok")} >= set(
        index.package("accel_ros").kernels
    )
