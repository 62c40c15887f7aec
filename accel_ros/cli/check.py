"""`accel-ros check`"""

import argparse
import logging
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

from accel_ros.checks import declared, oclgrind
from accel_ros.checks.verdict import OCLGRIND, Site, Verdict, run_checks
from accel_ros.cli.common import add_json, print_json
from accel_ros.errors import AccelError, InputError, suggest
from accel_ros.files import write_atomically
from accel_ros.runtime.devices import matching, select
from accel_ros.workspace import index

NO_OCLGRIND = (
    "Oclgrind is not installed, so nothing looked for out-of-bounds access or races. "
    "Run `apt install oclgrind` or `pip install 'pyopencl[oclgrind]'`."
)
log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE")
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these kernels and pipelines")
    parser.add_argument("--device", metavar="SELECTOR", help="the devices beside Oclgrind (default: all)")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one run of a case")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a report for `colcon test-result`")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.timeout < 1e6:
        raise InputError(f"--timeout must be a positive number of seconds, not {args.timeout}")
    package = index.package(args.package)
    names = [*package.kernels, *package.pipelines]
    wanted = [name if "/" in name else f"{package.name}/{name}" for name in args.names] or names
    for name in set(wanted) - set(names):
        raise InputError(f'{package.name} declares no "{name}"{suggest(name, names)}')
    if idle := [name for name in declared.unchecked(package) if name in wanted]:
        log.warning("no `check` cases are declared for %s", ", ".join(idle))
    checks = [check for check in declared.checks(package) if check.label.split()[0] in wanted]
    verdicts = []
    for verdict in run_checks(checks, _sites(args.device), args.timeout):
        verdicts.append(verdict)
        if not args.json:
            print(_text(verdict), flush=True)
    lacks_oclgrind = bool(checks) and not oclgrind.is_installed()
    if args.json:
        print_json([asdict(verdict) for verdict in verdicts])
    if args.junit:  # there a missing tool is a skipped test, as on a build farm
        if lacks_oclgrind:
            verdicts.append(Verdict("Oclgrind", skipped=[NO_OCLGRIND]))
        _write_junit(args.junit, package.name, verdicts)
    elif lacks_oclgrind:
        raise AccelError(NO_OCLGRIND)
    return int(any(verdict.findings for verdict in verdicts))


def _sites(selector: str | None) -> list[Site]:
    if selector and "oclgrind" not in selector.lower():
        select(selector)  # raises if it matches nothing
    selector = selector or "auto"
    real = [
        Site(str(device), selector if "#" in selector else f"{selector}#{position}")
        for position, device in enumerate(matching(selector))
        if device.platform != "Oclgrind"
    ]
    return [*(OCLGRIND if oclgrind.is_installed() else ()), *real]


def _text(verdict: Verdict) -> str:
    if verdict.findings:
        lines = [f"FAILED  {verdict.name}"]
    elif verdict.ran:
        lines = [f"ok      {verdict.name}: {', '.join(verdict.ran)}"]
    else:
        lines = [f"skipped {verdict.name}"]
    lines += [f"{finding.place}: {finding.kind}: {finding.message}" for finding in verdict.findings]
    return "\n".join([*lines, *(f"        skipped {reason}" for reason in verdict.skipped)])


def _write_junit(path: Path, package: str, verdicts: list[Verdict]) -> None:
    suite = ElementTree.Element(
        "testsuite", name=f"{package}.accel_check", tests=str(len(verdicts)), errors="0"
    )
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"{package}.accel_check", name=verdict.name
        )
        if verdict.findings or not verdict.ran:
            printable = "".join(c for c in _text(verdict) if c.isprintable() or c == "\n")
            ElementTree.SubElement(case, "failure" if verdict.findings else "skipped", message=printable)
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    write_atomically(path, ElementTree.tostring(suite, "utf-8", xml_declaration=True))
