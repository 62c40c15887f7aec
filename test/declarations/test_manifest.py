import json
import random
import re

import jsonschema
import pytest
import yaml
from mutation import mutated
from workspaces import CHECKOUT, write, write_package

from accel_ros.declarations import firmware, manifest
from accel_ros.errors import InputError
from accel_ros.workspace.package import Package

STORED = CHECKOUT / "test/fixtures/package_1"


def read(folder, text):
    write(folder, {"k.cl": "", "other.cl": ""})
    (folder / "accel.yaml").write_bytes(text.encode())
    return manifest.read(folder / "accel.yaml", "p", folder)


def test_a_stored_manifest_of_format_1_is_read():
    package = Package.at(STORED)
    kernel = package.kernels["stored/fill"]
    assert (kernel.entry, kernel.include, kernel.defines) == (
        "fill",
        (STORED / "include",),
        (("SCALE", "2"),),
    )
    assert package.kernels["stored/faster"].implements == "stored/fill"
    assert package.pipelines["stored/soften"].encodings == ("rgb8", "mono8")


def test_a_stored_firmware_of_format_1_is_read():
    (board,) = Package.at(STORED).firmware
    assert (board.name, board.backend, board.devices, board.limits[0].schedule) == (
        "board",
        "driver",
        ("cpu",),
        "cpu",
    )
    environment = board.environ({"PATH": "/bin", "HOME": "/home/me"})
    assert environment["PATH"] == "/home/me/sdk/bin:/bin"
    assert environment["BOARD_LICENCE"] == "/home/me/sdk/licence"


def test_a_byte_order_mark_crlf_and_exponents_are_read(tmp_path):
    kernel = "{name: k, file: k.cl, defines: {A: 1e-3, B: 0x10, C: true, D: }}"
    text = f"\ufeffformat: 1\r\nkernels:\r\n- {kernel}\r\n"
    assert dict(read(tmp_path, text).kernels[0].defines) == {"A": "1e-3", "B": "0x10", "C": "1", "D": "1"}


def test_a_firmware_overrides_its_backend_which_overrides_the_kernel(tmp_path):
    overrides = "{nvidia: {defines: {A: 3}}, ptx: {file: other.cl, defines: {A: 2, B: 2}}, amd: {skip: true}}"
    text = f"format: 1\nkernels: [{{name: k, file: k.cl, defines: {{A: 1, C: 1}}, firmware: {overrides}}}]"
    (kernel,) = read(tmp_path, text).kernels
    nvidia = kernel.for_firmware("nvidia", "ptx")
    assert (nvidia.file.name, dict(nvidia.defines), nvidia.skip) == (
        "other.cl",
        {"A": "3", "B": "2", "C": "1"},
        False,
    )
    assert kernel.for_firmware("amd", "amdgpu").skip
    assert kernel.for_firmware("cpu", "driver") == kernel


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "file: k.cl, inlcude: x",
            'accel.yaml:3: kernel "k": unknown key "inlcude" (did you mean "include"?)',
        ),
        ("file: k.cl, file: k.cl", 'accel.yaml:3: duplicate key "file"'),
        ("file: none.cl", "there is no file"),
        ("file: ../k.cl", "stays inside the package"),
        ("file: /etc/hostname", "stays inside the package"),
        ('file: k.cl, defines: {A: "1\\n#error"}', "is not one line"),
        ("file: k.cl, defines: {2A: 1}", "is not a macro name"),
        ("file: k.cl, implements: a/b", '"implements" needs "only"'),
        ("file: k.cl, implements: b, only: cpu", 'is not "package/name"'),
    ],
)
def test_a_fault_names_its_place_and_cause(tmp_path, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, f"format: 1\nkernels:\n- {{name: k, {keys}}}")


def test_a_name_may_be_declared_once_in_a_package(tmp_path):
    text = "format: 1\nkernels: [{name: k, file: k.cl}]"
    folder = write_package(tmp_path / "p", {"a.yaml": text, "b.yaml": text, "k.cl": ""}, 'manifest="*.yaml"')
    with pytest.raises(InputError, match=r'b.yaml:2: "p/k" is declared twice \(first at .*a.yaml:2'):
        Package.at(folder).kernels  # noqa: B018


def schema(name):
    return json.loads((CHECKOUT / f"schemas/{name}.schema.json").read_text())


def test_the_schemas_have_the_keys_that_the_parsers_have():
    parts = schema("manifest")["$defs"]
    assert set(parts["kernel"]["properties"]) == {"name", "file", *manifest.KERNEL_KEYS}
    assert set(parts["override"]["properties"]) == set(manifest.OVERRIDE_KEYS)
    assert set(schema("firmware")["properties"]) == {"format", "name", "backend", *firmware.KEYS}


@pytest.mark.parametrize(("name", "file"), [("manifest", "accel.yaml"), ("firmware", "firmware.yaml")])
def test_the_schemas_accept_every_file_that_we_ship(name, file):
    folders = ("accel_ros", "examples", "firmware", "test/fixtures")
    paths = [path for folder in folders for path in (CHECKOUT / folder).rglob(file)]
    assert len(paths) > 3
    for path in paths:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema(name))


@pytest.mark.parametrize(("name", "file"), [("manifest", "accel.yaml"), ("firmware", "firmware.yaml")])
def test_the_parsers_refuse_cleanly_what_the_schemas_refuse(tmp_path, name, file):
    folder = write(
        tmp_path, {str(p.relative_to(STORED)): p.read_text() for p in STORED.rglob("*") if p.is_file()}
    )
    good, rng, refused = yaml.safe_load((folder / file).read_text()), random.Random(7), 0
    validator = jsonschema.Draft202012Validator(schema(name))
    for _ in range(120):
        (folder / file).write_text(json.dumps(data := mutated(good, rng)))
        try:
            firmware.read(folder / file) if name == "firmware" else manifest.read(folder / file, "p", folder)
        except InputError:
            refused += 1
        else:  # the parsers also take a number where the schemas ask for text
            assert validator.is_valid(data) or re.search(r": (-1|2\.5)", json.dumps(data)), data
    assert 20 < refused < 120
