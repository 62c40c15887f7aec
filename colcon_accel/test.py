"""`colcon test`: `accel-ros check` on the package's kernels, after its own tests."""

from pathlib import Path

from colcon_core.event.test import TestFailure

from accel_ros.errors import InputError
from colcon_accel.task import Wrapper


class TestTask(Wrapper):
    async def test(self) -> int:
        args = self.context.args
        name = self.context.pkg.name
        status = await self.run_own_task()
        report = Path(args.test_result_base or args.build_base, "accel_ros_check.xml")
        report.unlink(missing_ok=True)
        if not _has_checks(Path(args.install_base), name):
            return status
        self.progress("kernels")
        report.parent.mkdir(parents=True, exist_ok=True)
        if await self.run_module("accel_ros.cli", "check", name, "--junit", report, with_itself=True):
            self.context.put_event_into_queue(TestFailure(name))
            return status or int(not report.is_file())  # failed tests are no error of colcon's; no report is
        return status


def _has_checks(prefix: Path, name: str) -> bool:
    from accel_ros.workspace import index

    try:
        package = index.installed(name, [prefix])
        if package is None:
            return False
        kernels = package.kernels.values()
        return bool(package.pipelines) or any(kernel.checks or kernel.implements for kernel in kernels)
    except InputError:
        return True  # and `check` will say what is wrong
