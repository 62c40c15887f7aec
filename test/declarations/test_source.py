import random
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from workspaces import write

from accel_ros.declarations.manifest import KernelDeclaration
from accel_ros.declarations.source import expand
from accel_ros.errors import InputError


def declared(folder, files, **defines):
    write(folder, files)
    return KernelDeclaration(
        "p/k", "", folder, folder / "k.cl", "k", (folder / "inc",), tuple(defines.items())
    )


def preprocessed(text, folder, *options):
    command = ["cpp", "-P", "-undef", "-nostdinc", *options, "-"]
    output = subprocess.run(
        command, input=text, cwd=folder, text=True, capture_output=True, check=True
    ).stdout
    return output.split()


def test_the_text_means_what_the_c_preprocessor_makes_of_the_files(tmp_path, need):
    need(shutil.which("cpp"), "cpp")
    rng = random.Random(3)
    for trial in range(30):
        names = ["k.cl", "a.h", "inc/b.h", "inc/c.h", "inc/sub/d.h"]
        includes = ['"b.h"', "<c.h>", '"sub/d.h"', "CHOSEN"]
        files = {}
        for name in names:
            pieces = []
            for number in range(6):
                include = "#include " + rng.choice([*includes, '"a.h"'] if name == "k.cl" else includes)
                forms = [
                    include,
                    f"  {include} // why",
                    f"/*\n{include}\n*/",
                    f"// {include}",
                    f"// goes on \\\n{include}",
                    "#undef P\n#define P 1 \\\n  // + 5 \\\n  + 2\nP",
                    f"#if 0\n{include}\n#include <missing.h>\n#else\nline __LINE__\n#endif",
                    f'#undef M\n#define M 1 /* two\nlines */ + {number}\nM "/* text */" \'"\' /* " */',
                    '\'"\' "/*" after',
                    "#undef N\n#define N \\\n  2 // c\nN",
                ]
                pieces += [rng.choice(forms), f"at {name[-3]} __LINE__"]
            guard = f"G_{name[-3]}" if name != "k.cl" else "K"
            body = "\n".join(pieces)
            files[name] = rng.choice(
                [f"#pragma once\n{body}\n", f"#ifndef {guard}\n#define {guard}\n{body}\n#endif"]
            )
        folder = tmp_path / str(trial)
        text = expand(declared(folder, files, CHOSEN='"c.h"')).text
        assert preprocessed(text, tmp_path) == preprocessed(
            '#include "k.cl"', folder, "-Iinc", '-DCHOSEN="c.h"'
        )


def test_the_digest_follows_the_content_and_not_the_place(tmp_path):
    files = {"k.cl": '#include "a.h"', "inc/a.h": "int a;"}
    first, moved = (expand(declared(tmp_path / name, files)) for name in ("first", "moved"))
    assert first.digest == moved.digest
    assert first.digest != expand(declared(tmp_path / "first", {"a.h": "int shadowing;"})).digest


def test_a_header_outside_the_package_is_refused(tmp_path):
    write(tmp_path, {"outside.h": ""})
    with pytest.raises(InputError, match=r"k\.cl:2: .*outside\.h is outside the package"):
        expand(declared(tmp_path / "p", {"k.cl": 'int a;\n#include "../outside.h"'}))


@pytest.mark.parametrize("option", ["-I/opt/include", "-include"])
def test_a_header_that_an_option_would_bring_in_unwatched_is_refused(tmp_path, option):
    with pytest.raises(InputError, match='name their folder under "include"'):
        expand(replace(declared(tmp_path, {"k.cl": ""}), options=(option,)))


def test_headers_that_multiply_are_refused_at_the_limit(tmp_path):
    files = {f"{n}.h": f'#include "{n + 1}.h"\n' * 2 + "x" * 2000 for n in range(40)}
    with pytest.raises(InputError, match=re.escape("past the limit of 16 MiB")):
        expand(declared(tmp_path, {"k.cl": '#include "0.h"', **files}))
