"""AMD FPGAs through Vitis's `v++`, after the command lines in its user guide, UG1393.

Settings: `platform`, `config` (a file), `clock` (HZ:KERNEL), `link` and `package` (true or false), and for
Kria boards' dfx-mgr, `dtsi` and `shell_json` (files).
"""

import shutil
from pathlib import Path

from accel_ros.backends import Built, Job, Target, UnavailableError, clang, run, tool
from accel_ros.declarations import document
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError, InputError, suggest

MODES = {"sw_emu": "sw_emu", "hw_emu": "hw_emu", "hw": ""}  # with the XCL_EMULATION_MODE that runs each
SETTINGS = ("platform", "config", "clock", "link", "package", "dtsi", "shell_json")


def targets(firmware: Firmware) -> list[Target]:
    program = tool(["v++"], "AMD Vitis and source its settings64.sh, or set the firmware's `sdk`")
    for name in set(firmware.targets) - set(MODES):
        raise UnavailableError(f'{firmware.path}: unknown target "{name}"{suggest(name, MODES)}')
    compiler = " ".join(run(program, "--version").split())
    return [
        Target(
            name,
            compiler,
            devices=firmware.devices,
            environment={"XCL_EMULATION_MODE": mode},
            optional=name not in (firmware.targets or ["hw"]),
            takes_cpp=True,
        )
        for name, mode in MODES.items()
    ]


def build(job: Job, folder: Path) -> Built:
    settings, kernel = job.settings, job.kernel
    for key in set(settings) - set(SETTINGS):
        raise InputError(f'unknown Vitis setting "{key}"{suggest(key, SETTINGS)}')
    entries: tuple[Entry, ...] = ()
    if kernel and kernel.language == "c++":
        names = [kernel.entry]
        source = [
            *(f"-I{path}" for path in kernel.include),
            *(f"-D{k}={v}" for k, v in kernel.defines),
            kernel.file,
        ]
    else:
        entries = clang.entries(job.source, ())
        names, source = [entry.name for entry in entries], [job.write_source(folder)]
    common = ["--target", job.target.name, *_shared_options(settings)]
    hertz, _, clocked = settings.get("clock", "").partition(":")
    objects = [folder / f"{name}.xo" for name in names]
    for name, output in zip(names, objects, strict=True):
        clock = ["--hls.clock", f"{hertz}:{name}"] if hertz and clocked in ("", name) else []
        _vpp("--compile", *common, "--kernel", name, *clock, *job.options, *source, output=output)
    if not _is_on(settings, "link", default=True):
        return Built(objects[0], entries, tuple(objects[1:]))
    clock = ["--clock.defaultFreqHz", hertz] if hertz else []
    linked = _vpp("--link", *common, *clock, *objects, output=folder / "linked.xclbin")
    if _is_on(settings, "package", default=False):
        where = ("--package.out_dir", folder / "package", "--package.no_image")
        linked = _vpp("--package", *common, *where, linked, output=folder / "packaged.xclbin")
    run(tool(["xclbinutil"], "XRT"), "--info", "--input", linked)
    extras = [path for path in sorted(folder.glob("package/**/*")) if path.is_file()]
    if job.target.name == "hw" and "dtsi" in settings:
        extras += _for_dfx_manager(linked, settings)
    return Built(linked, entries, tuple(extras))


def _shared_options(settings: dict[str, str]) -> list[str]:
    """v++ refuses a platform that is named twice, so a configuration file's own wins."""
    if "config" not in settings:
        return ["--platform", settings["platform"]] if "platform" in settings else []
    lines = _file(settings, "config").read_text(errors="replace").splitlines()
    has_platform = any(line.partition("=")[0].strip() == "platform" for line in lines)
    platform = ["--platform", settings["platform"]] if "platform" in settings and not has_platform else []
    return [*platform, "--config", settings["config"]]


def _for_dfx_manager(xclbin: Path, settings: dict[str, str]) -> list[Path]:
    """The bitstream, device-tree overlay and shell description with which a Kria board loads it."""
    folder = xclbin.parent
    run("xclbinutil", "--dump-section", "BITSTREAM:RAW:kernel.bit", "--input", xclbin, cwd=folder)
    (folder / "kernel.bif").write_text("all:{kernel.bit}\n")
    bootgen = tool(["bootgen"], "AMD Vitis")
    run(bootgen, "-w", "-arch", "zynqmp", "-process_bitstream", "bin", "-image", "kernel.bif", cwd=folder)
    dtc = tool(["dtc"], "device-tree-compiler")
    run(dtc, "-@", "-I", "dts", "-O", "dtb", "-o", folder / "kernel.dtbo", _file(settings, "dtsi"))
    if "shell_json" in settings:
        shutil.copyfile(_file(settings, "shell_json"), folder / "shell.json")
    else:
        (folder / "shell.json").write_text('{"shell_type": "XRT_FLAT", "num_slots": "1"}\n')
    return [folder / name for name in ("kernel.bit.bin", "kernel.dtbo", "shell.json")]


def _vpp(*arguments: object, output: Path) -> Path:
    run("v++", *arguments, "--output", output, cwd=output.parent)
    if not output.is_file():
        raise CompileError(f"v++ reported success, but left no {output.name}")
    return output


def _file(settings: dict[str, str], key: str) -> Path:
    if not Path(settings[key]).is_file():
        raise InputError(f'the Vitis setting "{key}" names no file: {settings[key]}')
    return Path(settings[key])


def _is_on(settings: dict[str, str], key: str, default: bool) -> bool:
    return document.parse(settings[key], f"the Vitis setting {key}").boolean() if key in settings else default
