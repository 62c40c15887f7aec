"""Kernels and headers, as editors save them."""

import pytest

from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.source import expand
from accel_ros.errors import InputError

FILES = {"k.cl": '#include "a.h"\nint b = A; // é\n', "a.h": "#pragma once\n#define A \\\n  7\n"}


def expanded(folder, files, encoding="utf-8", newline="\n"):
    for name, text in files.items():
        (folder / name).write_text(text, encoding, newline=newline)
    return expand(KernelDeclaration("p/k", "", folder, folder / "k.cl", "k")).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_a_byte_order_mark_crlf_and_a_comment_in_latin_1_change_nothing(tmp_path, encoding):
    plain = expanded(tmp_path, FILES)
    assert "#define A \\\n  7\n" in plain
    assert expanded(tmp_path, FILES, encoding, "\r\n") == plain


def test_utf_16_is_refused_with_the_fix(tmp_path):
    with pytest.raises(InputError, match=r"k\.cl: not UTF-8 text; save the file as UTF-8"):
        expanded(tmp_path, FILES, "utf-16")


def test_headers_nest_up_to_the_limit_and_no_further(tmp_path):
    files = {"k.cl": '#include "1.h"', **{f"{n}.h": f'#include "{n + 1}.h"' for n in range(1, 100)}}
    assert "int deepest;" in expanded(tmp_path, files | {"100.h": "int deepest;"})
    with pytest.raises(InputError, match="past the limit of 16 MiB and 100 levels"):
        expanded(tmp_path, {"100.h": '#include "101.h"', "101.h": ""})
