"""`colcon test`: `accel-ros check` on the package's kernels, after its own tests."""

from pathlib import Path

from colcon_core.event.test import TestFailure

from colcon_accel.task import Wrapper


class TestTask(Wrapper):
    async def test(self) -> int:
        from accel_ros.model import index

        args, name = self.context.args, self.context.pkg.name
        status = await self.run_own_task()
        report = Path(args.test_result_base or args.build_base, "accel_ros_check.xml")
        report.unlink(missing_ok=True)
        marker = Path(args.install_base, index.DECLARED, name)
        manifests = index.listed(marker, "manifest") if marker.is_file() else ()
        if not any(
            b"check" in Path(args.install_base, "share", name, path).read_bytes() for path in manifests
        ):
            return status
        self.progress("kernels")
        report.parent.mkdir(parents=True, exist_ok=True)
        if await self.run_module("accel_ros.cli", "check", name, "--junit", report, with_itself=True):
            self.context.put_event_into_queue(TestFailure(name))
            return status or int(not report.is_file())  # failed tests are no error of colcon's; no report is
        return status
