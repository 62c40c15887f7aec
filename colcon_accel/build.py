"""`colcon build`: the package's kernels, beside its own build."""

from __future__ import annotations

import asyncio
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from colcon_core.shell import create_environment_hook

from accel_ros.errors import AccelError
from colcon_accel.task import Wrapper
from colcon_accel.workspace import has_ament_vitis, named_firmware

if TYPE_CHECKING:
    from accel_ros.declarations.firmware import Firmware
    from accel_ros.workspace.package import Package


class BuildTask(Wrapper):
    _probes: ClassVar[dict[tuple[Firmware, ...], asyncio.Future[str | None]]] = {}

    def add_arguments(self, *, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--accel-firmware",
            nargs="+",
            metavar="NAME",
            help="Build kernels for this firmware (default: the selected one, else local)",
        )
        parser.add_argument(
            "--accel-skip", action="store_true", help="Install kernels' source, and compile none"
        )
        parser.add_argument(
            "--accel-force", action="store_true", help="Compile kernels that are up to date too"
        )

    async def build(self) -> int:
        from accel_ros.declarations.firmware import deploy, read
        from accel_ros.workspace.package import Package

        args = self.context.args
        try:
            package = Package.at(Path(args.path))
            named = named_firmware(args, self.adopted.firmware)
            self._point_at_accel_ros(named)
            # Kernels come first, so that a failure leaves the last good installation whole. But CMake
            # declares them as it runs, and a package's own backend has to be installed before it can work.
            if not (self.adopted.is_cmake or package.firmware_paths or package.name == "accel_ros"):
                return await self._kernels(package, named, with_itself=False) or await self.run_own_task()
            status = await self.run_own_task() or await self._kernels(package, named, with_itself=True)
            if status:
                return status
            share = Path(args.install_base, "share", package.name)
            for path in package.firmware_paths:
                deploy(read(share / path.relative_to(package.root)), Path.cwd())
        except (AccelError, OSError) as error:
            return self.fail(str(error))
        return 0

    def _point_at_accel_ros(self, named: list[Firmware]) -> None:
        """If pip installed us, nothing else puts our prefix where CMake and `ros2` look."""
        from accel_ros.workspace import index

        args = self.context.args
        pkg = self.context.pkg
        if self.adopted.is_cmake:
            ours = [f"-DACCEL_ROS_FIRMWARE={';'.join(one.name for one in named)}"]
            ours += [f"-DACCEL_ROS_BACKENDS={';'.join(one.backend for one in named)}"]
            if "accel_ros" not in self.context.dependencies:
                ours += [f"-Daccel_ros_DIR={index.own_share() / 'cmake'}"]
            if not has_ament_vitis(self.context.dependencies):
                ours += [f"-Dament_vitis_DIR={index.own_share() / 'cmake/ament_vitis'}"]
            args.cmake_args = [*ours, "--no-warn-unused-cli", *(args.cmake_args or [])]
        if "accel_ros" not in (pkg.name, *self.context.dependencies):
            where = (Path(args.install_base), pkg.name, "AMENT_PREFIX_PATH", str(index.own_prefix()))
            pkg.hooks += create_environment_hook("accel_ros_prefix", *where, mode="append")

    async def _kernels(self, package: Package, named: list[Firmware], with_itself: bool) -> int:
        from accel_ros.builder import stamp
        from accel_ros.declarations.source import digest
        from accel_ros.workspace import index
        from accel_ros.workspace.package import GENERATED

        args = self.context.args
        generated = Path(args.build_base, "accel_ros_stage", GENERATED)
        marker = Path(args.install_base, index.DECLARED, package.name)  # of kernels that may be gone now
        if not (package.manifest_paths or package.firmware_paths or generated.is_file() or marker.is_file()):
            return 0
        words: list[object] = [package.root, args.install_base, "--firmware", *(one.path for one in named)]
        if generated.is_file():
            words += ["--manifest", generated]
        flags = {"--skip": args.accel_skip, "--force": args.accel_force, "--symlink": args.symlink_install}
        words += [flag for flag, given in flags.items() if given]
        firmware = named or [self.adopted.firmware["local"]]
        toolchains = "" if args.accel_skip else await self._toolchains(firmware)
        if toolchains is not None and not args.accel_force:
            path = Path(args.build_base, "accel_ros.stamp")
            key = digest(words, package, toolchains)
            if stamp.holds(path, key):
                return 0
            words += ["--stamp", path, key]
        self.progress("kernels")
        return await self.run_module("accel_ros.builder", *words, with_itself=with_itself)

    async def _toolchains(self, firmware: list[Firmware]) -> str | None:
        """Found once for all packages. If None, the builder decides, in the package's environment."""
        from accel_ros.builder.versions import describe

        if (key := tuple(firmware)) not in self._probes:
            memo = Path(self.context.args.build_base).with_name(".accel_ros_drivers")
            self._probes[key] = asyncio.ensure_future(asyncio.to_thread(describe, firmware, memo))
        return await self._probes[key]
