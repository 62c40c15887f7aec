import random

import pytest

from accel_ros.declarations import cases, document
from accel_ros.errors import InputError

GOOD = """\
- entry: add
  global_size: [8, 2]
  tolerance: 1e-3
  arguments:
    a: {shape: [2, 8], range: [-1, 1]}
    b: {shape: 16, fill: 3, type: int}
    table: [1, 2.5]
    scratch: {local: 64}
    n: 16
- {call: "my_package.cases:small"}
"""


def parse(text):
    return cases.parse(document.parse(text, "accel.yaml"))


def test_every_form_of_argument_is_read():
    launch, call = parse(GOOD)
    assert (launch.entry, launch.global_size, launch.local_size, launch.tolerance) == (
        "add",
        (8, 2),
        None,
        1e-3,
    )
    assert dict(launch.arguments) == {
        "a": cases.Filled((2, 8), (-1, 1), None),
        "b": cases.Filled((16,), (3, 3), "int"),
        "table": (1, 2.5),
        "scratch": cases.LocalSize(64),
        "n": 16,
    }
    assert call == cases.CallCase("accel.yaml:10", None, "my_package.cases:small")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("global_size", "globalsize", ':2: unknown key "globalsize" .did you mean "global_size"'),
        ("1e-3", "-1", ":3: .*zero or more"),
        ("[-1, 1]", "[1, -1]", ":5: .*lowest, highest"),
        ("[2, 8]", "[99999, 99999]", ":5: .*at most 16777216"),
        ("fill: 3", "fill: 3, range: [0, 1]", ":6: .*not both"),
        ("n: 16", "n: many", ':9: "n" must be a number'),
        ("cases:small", "cases.small", ":10: .*module:function"),
    ],
)
def test_a_mistake_names_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        parse(GOOD.replace(old, new))


def test_any_edit_gives_cases_or_an_error_with_a_place():
    generator = random.Random(5)
    words = ["", "[]", "{}", "null", ".nan", ".inf", "-1", "0", "true", "x", "1e999", "[[1]]", "9" * 60]
    for _ in range(400):
        parts = GOOD.split(" ")
        parts[generator.randrange(len(parts))] = generator.choice(words) + generator.choice(["", ",", "\n"])
        try:
            assert parse(" ".join(parts))
        except InputError as error:
            assert str(error).startswith("accel.yaml:")
