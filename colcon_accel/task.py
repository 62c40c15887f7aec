"""What our build and test tasks share: they wrap the task of the package's own type."""

import sys
from pathlib import Path
from typing import Any

from colcon_core.shell import get_command_environment
from colcon_core.task import TaskExtensionPoint, get_task_extension, run

from colcon_accel.workspace import TYPE, Adopted


class Wrapper(TaskExtensionPoint):
    def set_context(self, *, context: Any) -> None:
        """colcon has chosen our task by now, so the package gets its own type back."""
        self.adopted: Adopted = context.pkg.metadata[TYPE]
        context.pkg.type = self.adopted.type
        super().set_context(context=context)

    async def run_own_task(self) -> int:
        task = get_task_extension(f"colcon_core.task.{self.TASK_NAME}", self.adopted.type)
        if task is None:
            return self.fail(f"no colcon extension can {self.TASK_NAME} a '{self.adopted.type}' package")
        task.set_context(context=self.context)
        return await task() or 0

    async def run_module(self, *arguments: object, with_itself: bool) -> int:
        """Runs `python -m` where the package's dependencies are sourced."""
        args = self.context.args
        sourced = self.context.dependencies.copy()
        if with_itself:
            sourced[self.context.pkg.name] = args.install_base
        Path(args.build_base).mkdir(parents=True, exist_ok=True)
        try:
            environment = await get_command_environment(TYPE, args.build_base, sourced)
        except RuntimeError as error:
            return self.fail(str(error))
        command = [sys.executable, "-m", *map(str, arguments)]
        return (await run(self.context, command, cwd=args.build_base, env=environment)).returncode

    def fail(self, message: str) -> int:
        self.print(f"error: {message}", file=sys.stderr)
        return 1
