import random
import shutil

from accel_ros.backends import clang
from accel_ros.declarations.signature import Argument, Entry


def test_any_signature_is_read_back(need):
    need(shutil.which("clang-15"), "clang-15")
    rng, source, expected = random.Random(0), "", []
    for number in range(40):
        arguments, words = [], []
        for position in range(rng.randrange(6)):
            kind = rng.choice(["int", "uint", "uchar4", "float", "float16"])
            space = rng.choice(["global", "constant", "local", "private"])
            kind += "*" * (space != "private")
            arguments.append(Argument(f"i32_{position}", kind, space))
            words.append(f"{rng.choice(['', 'const'])} {space} {kind} i32_{position}")
        size = rng.choice([None, (rng.randint(1, 64), 2, 1)])
        source += f"__attribute__((reqd_work_group_size{size})) " if size else ""
        source += f"kernel void k{number}({', '.join(words)}) {{}}\nvoid plain_kernel{number}(int a) {{}}\n"
        expected.append(Entry(f"k{number}", tuple(arguments), size))
    assert list(clang.entries(source, [])) == expected
