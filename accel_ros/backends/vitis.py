"""AMD FPGAs through Vitis's `v++`, after the command lines in its user guide, UG1393.

Settings: `platform`, `config` and `link_config` (files), `clock` (HZ:KERNEL), `link` and `package` (true or
false), `xclbin` (a name), and for Kria boards' dfx-mgr, `dtsi` and `shell_json` (files).
"""

import re
import shutil
from collections.abc import Hashable
from pathlib import Path

from accel_ros.backends import Built, Job, Target, UnavailableError, clang, run, tool
from accel_ros.backends.vitis_object import signature
from accel_ros.declarations import document
from accel_ros.declarations.fields import NAME
from accel_ros.declarations.firmware import Firmware
from accel_ros.declarations.signature import Entry
from accel_ros.errors import CompileError, InputError, suggest

MODES = {"sw_emu": "sw_emu", "hw_emu": "hw_emu", "hw": ""}  # with the XCL_EMULATION_MODE that runs each
SETTINGS = ("platform", "config", "clock", "link", "link_config", "xclbin", "package", "dtsi", "shell_json")
LAST_WITH_SW_EMU = "2024.2"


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
            holds_one_binary=True,
        )
        for name, mode in MODES.items()
    ]


def binary_key(job: Job) -> Hashable:
    """Kernels with the same key are linked into one xclbin. None leaves a kernel by itself."""
    settings = job.settings
    if not _is_on(settings, "link", default=True):
        return None
    return settings.get("xclbin") or frozenset(settings.items())


def build(job: Job, folder: Path) -> Built:
    _refuse_removed_mode(job.target)
    objects: dict[Path, Entry | None] = {}
    sources: dict[str, Job] = {}
    for member in job.linked or [job]:
        if sources.setdefault(member.source, member) is member or member.language == "c++":
            objects |= _compile(member, folder)
    entries = tuple(filter(None, objects.values()))
    if len(entries) < len(objects):  # the driver is then asked for all of them
        entries = ()
    first, *others = objects
    settings = job.settings
    if not _is_on(settings, "link", default=True):
        return Built(first, entries, tuple(others))
    xclbin = _link(job, list(objects), folder)
    extras = [path for path in sorted(folder.glob("package/**/*")) if path.is_file()]
    dfx_files = []
    if job.target.name == "hw" and "dtsi" in settings:
        dfx_files = _for_dfx_manager(xclbin, settings)
    return Built(xclbin, entries, (*extras, *dfx_files), _aliases(job, xclbin, dfx_files))


def _refuse_removed_mode(target: Target) -> None:
    release = re.search(r"\bv(20\d\d\.\d)", target.compiler)
    if target.name == "sw_emu" and release and release[1] > LAST_WITH_SW_EMU:
        raise CompileError(
            f"Vitis {release[1]} has no sw_emu; {LAST_WITH_SW_EMU} was the last with it. Use hw_emu."
        )


def _compile(job: Job, folder: Path) -> dict[Path, Entry | None]:
    """An object file for each kernel of the job, with its signature where that can be had."""
    settings = job.settings
    for key in set(settings) - set(SETTINGS):
        raise InputError(f'unknown Vitis setting "{key}"{suggest(key, SETTINGS)}')
    entries: dict[str, Entry | None]
    if job.kernel and job.language == "c++":
        entries = {job.kernel.entry: None}
        includes = [f"-I{path}" for path in job.kernel.include]
        defines = [f"-D{name}={value}" for name, value in job.kernel.defines]
        source = [*includes, *defines, str(job.kernel.file)]
    else:
        entries = {entry.name: entry for entry in clang.entries(job.source, ())}
        source = [str(job.write_source(folder))]
    hertz, _, clocked = settings.get("clock", "").partition(":")
    objects = {}
    for name, entry in entries.items():
        output = folder / f"{name}.xo"
        if output.exists():
            raise CompileError(
                f'{job.name} and another kernel of its xclbin both have a function "{name}". '
                "Give one of them an `xclbin` setting of its own."
            )
        clock = ["--hls.clock", f"{hertz}:{name}"] if hertz and clocked in ("", name) else []
        common = _common_options(job, "config")
        _vpp("--compile", *common, "--kernel", name, *clock, *job.options, *source, output=output)
        objects[output] = entry or signature(output, name)
    return objects


def _link(job: Job, objects: list[Path], folder: Path) -> Path:
    settings = job.settings
    common = _common_options(job, "link_config" if "link_config" in settings else "config")
    hertz = settings.get("clock", "").partition(":")[0]
    clock = ["--clock.defaultFreqHz", hertz] if hertz and "link_config" not in settings else []
    xclbin = _vpp("--link", *common, *clock, *objects, output=folder / "linked.xclbin")
    if _is_on(settings, "package", default=False):
        where = ("--package.out_dir", folder / "package", "--package.no_image")
        xclbin = _vpp("--package", *common, *where, xclbin, output=folder / "packaged.xclbin")
    run(tool(["xclbinutil"], "XRT"), "--info", "--input", xclbin)
    return xclbin


def _common_options(job: Job, config_key: str) -> list[str]:
    """v++ refuses a platform that is named twice, so a configuration file's own wins."""
    settings = job.settings
    options = ["--target", job.target.name]
    config = _file(settings, config_key).read_text(errors="replace") if config_key in settings else ""
    if "platform" in settings and not re.search(r"^\s*platform\s*=", config, re.MULTILINE):
        options += ["--platform", settings["platform"]]
    if config_key in settings:
        options += ["--config", settings[config_key]]
    return options


def _aliases(job: Job, xclbin: Path, dfx_files: list[Path]) -> dict[str, Path]:
    """The names under which REP-2008's host programs, and dfx-mgr, open the files."""
    names = {member.name.partition("/")[2] for member in job.linked or [job] if member.kernel}
    if chosen := job.settings.get("xclbin"):
        if not re.fullmatch(NAME, chosen):
            raise InputError(f'the Vitis setting "xclbin" must be a plain name, not "{chosen}"')
        names.add(chosen)
    mode = "" if job.target.name == "hw" else f".{job.target.name}"
    aliases = {}
    for name in sorted(names):
        aliases[f"{name}.xclbin{mode}"] = xclbin
        aliases |= {path.name.replace("kernel", name): path for path in dfx_files}
    return aliases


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
