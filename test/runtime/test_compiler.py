import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from accel_ros.errors import CompileError
from accel_ros.runtime import compiler
from accel_ros.runtime.driver import Request

GOOD = Request("good", "kernel void k(global int *out) { *out = 1; }")
# Each macro doubles the work of the one before, and all come to nothing, so it needs time but no memory.
ENDLESS = "#define M0\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40)) + "#if M40 1\n#endif\n"


@pytest.mark.pocl
def test_a_compilers_crash_or_hang_is_an_error_and_the_next_source_compiles(cpu, monkeypatch):
    with pytest.raises(CompileError, match=r"bad: the compiler for .* crashed \(\w"):
        compiler.compile(cpu.device, Request("bad", "#pragma clang __debug crash\n"))
    assert compiler.compile(cpu.device, GOOD).entries[0].name == "k"
    monkeypatch.setattr(compiler, "TIMEOUT_SECONDS", 0.3)
    with pytest.raises(CompileError, match=r"slow: the compiler for .* did not finish within 0.3 s"):
        compiler.compile(cpu.device, Request("slow", ENDLESS))


def test_a_child_serves_again_and_one_that_has_left_is_replaced(cpu):
    def refused_by():
        with pytest.raises(CompileError, match="does not find the device"):
            compiler.compile(replace(cpu.device, fingerprint="none"), GOOD)
        return compiler._idle[-1]._process

    first = refused_by()
    assert refused_by() is first
    first.send_signal(signal.SIGKILL)
    assert refused_by() is not first


def test_other_threads_run_while_the_compiler_does_not(cpu):
    compiler.compile(cpu.device, GOOD)
    child = compiler._idle[-1]._process
    child.send_signal(signal.SIGSTOP)
    compiling = threading.Thread(target=compiler.compile, args=(cpu.device, GOOD))
    compiling.start()
    time.sleep(0.05)
    assert compiling.is_alive()
    child.send_signal(signal.SIGCONT)
    compiling.join()


@pytest.mark.pocl
def test_a_program_ends_during_a_background_compile_and_takes_the_compiler_with_it(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('the working directory was searched')")
    script = f"""
import os, sys, time
import numpy as np
from accel_ros import Pipeline, Runtime
from accel_ros.runtime import compiler
sys.path[:] = map(os.path.abspath, sys.path)
os.chdir({str(tmp_path)!r})
runtime = Runtime("cpu")
pipeline = Pipeline.of([{{"op": "gaussian", "size": 3}}]).compile(runtime, background=True)
runtime.compile("good", {GOOD.source!r} + f"// {{time.time()}}")
print(compiler._idle[-1]._process.pid)
runtime.generated = lambda source: None
runtime.generate = lambda name, source: runtime.compile(name, {ENDLESS!r})
pipeline(np.zeros((8, 8), np.uint8))
while compiler._idle:
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "generic kernel" not in done.stderr
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)
