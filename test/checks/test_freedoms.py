"""Correct kernels whose results, or whose accesses, differ from run to run."""

import json
import shutil

import pytest
from scratch_packages import accel, build

FILES = {
    "accel.yaml": """
        format: 1
        kernels:
          - name: append
            file: k.cl
            firmware: {amd: {defines: {BACKWARDS: 1}}}
            check:
              - {global_size: 8, arguments: &append {found: {shape: 8}, count: [0], shift: 0.5}}
              - {global_size: 8, arguments: *append, unordered: found}
              - {global_size: 8, arguments: *append, unordered: fund}
          - name: total
            file: k.cl
            check:
              - {global_size: 8, arguments: &total {sum: [0], values: {shape: 8}, unused: null}}
              - {global_size: 8, arguments: *total, known_race: true}
              - {global_size: 9, arguments: *total, known_race: true}
          - {name: invert, file: k.cl}
          - name: pick
            file: k.cl
            check:
              - {global_size: 1, arguments: {pair: [[[0, 0.5], [1, 0.5]]], hits: &hits [[9, 0], [1, 0]]}}
              - {global_size: 1, arguments: {pair: [[[1, 0.5], [0, 0.5]]], hits: *hits}}
    """,
    "k.cl": """
        typedef float real;
        typedef struct { int id; real score; } Hit;

        kernel void append(global Hit *found, global int *count, real shift) {
        #ifdef BACKWARDS
            const int id = 7 - get_global_id(0);
        #else
            const int id = get_global_id(0);
        #endif
            found[atomic_inc(count)] = (Hit){id, shift - id};
        }

        kernel void total(volatile global float *sum, global const real *values, global int *unused) {
            int seen;
            do seen = as_int(*sum);
            while (atomic_cmpxchg((volatile global int *)sum, seen,
                                  as_int(as_float(seen) + values[get_global_id(0)])) != seen);
        }

        typedef struct { Hit both[2]; } Pair;
        kernel void pick(Pair pair, global Hit *hits) { hits[hits[pair.both[1].id].id].score = 1; }

        kernel void invert(global const uchar *in, global uchar *out, int width) {
            const int i = get_global_id(1) * width + get_global_id(0);
            out[i] = ~in[i];
        }
    """,
}


@pytest.fixture(scope="module")
def prefix(need, tmp_path_factory):
    need(shutil.which("oclgrind") and shutil.which("clang-15"), "Oclgrind or clang-15")
    folder = tmp_path_factory.mktemp("freedoms")
    assert build(folder, "p", FILES, folder / "prefix").returncode == 0
    return folder / "prefix"


@pytest.fixture(scope="module")
def findings(prefix):
    verdicts = json.loads(accel("check", "p", "--json", "--device", "cpu", sourced=prefix, status=1).stdout)
    return {one["name"].removeprefix("p/"): one["findings"] for one in verdicts}


def kinds(findings):
    return {finding["kind"] for finding in findings}


def test_an_unordered_array_may_have_its_rows_in_any_order(findings):
    assert kinds(findings["append case 1"]) == {"difference"}
    assert findings["append case 2"] == []
    assert '"unordered" names no array "fund"' in findings["append case 3"][0]["message"]


def test_a_known_race_is_accepted_and_hides_no_other_fault(findings):
    assert kinds(findings["total case 1"]) == {"race"}
    assert findings["total case 2"] == []
    assert kinds(findings["total case 3"]) == {"out-of-bounds"}


def test_structs_are_given_as_nested_lists(findings):
    assert findings["pick case 1"] == []
    assert kinds(findings["pick case 2"]) == {"out-of-bounds"}


def test_bench_times_a_kernel_on_its_cases_or_as_a_stage(prefix):
    def results(*words):
        done = accel(
            "bench", "--device", "cpu", "--seconds", 0.01, "--json", "--kernel", *words, sourced=prefix
        )
        return json.loads(done.stdout)["results"]

    assert [one["note"].rpartition(":")[2] for one in results("p/append")] == ["7", "8", "9"]
    (result,) = results("p/invert", "--input", "64x48:mono8", "--range", "pixels", "--arguments", "[width]")
    assert result["peer_name"] == "the built-in 5x5 box" and result["ours"]["samples"] > 0
    assert "pass --input" in accel("bench", "--kernel", "p/invert", sourced=prefix, status=2).stderr
