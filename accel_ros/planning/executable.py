"""A plan's commands with their binaries, so that whoever runs it needs no compiler and no loader."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from accel_ros.errors import InputError
from accel_ros.runtime import Runtime, plan_file
from accel_ros.runtime.executor import Executor, read_by_declared_kernels
from accel_ros.runtime.kernel import Program
from accel_ros.runtime.plan import Plan


def program_json(program: Program) -> dict[str, Any]:
    if program.binary is None:
        raise InputError(f"{program.name} is Halide's, which only Python calls")
    return {
        "name": program.name,
        "kind": program.binary.kind,
        "entries": [asdict(entry) for entry in program.entries],
        "code": b64encode(program.binary.code).decode(),
    }


def executable(plan: Plan, runtime: Runtime, runtimes: Mapping[str | None, Runtime]) -> dict[str, Any]:
    """Compiles what has no artefact. A plan that C++ cannot run gets a `refusal` and nothing else."""
    for step in plan.steps:
        if step.host is not None:
            return {"refusal": f"{step.name} needs Python, so it cannot run from a plan file"}
        if runtimes[step.device] is not runtime:
            return {"refusal": f"{step.name} is for another device, and from C++ a pipeline has only one"}
    executor = Executor(plan, runtimes)
    programs: dict[int, Program] = {}
    commands = []
    for command, kernel in executor.commands():
        commands.append(plan_file.command_json(command))
        if kernel is not None:
            programs.setdefault(id(kernel.program), kernel.program)
            commands[-1]["program"] = list(programs).index(id(kernel.program))
            commands[-1]["launch"]["entry"] = kernel.entry.name
    return {
        "tuned": executor.compiled,
        "aligned": sorted(read_by_declared_kernels(plan)),
        "commands": commands,
        "programs": [program_json(program) for program in programs.values()],
    }
