import contextlib
import random

import pytest
import yaml

from accel_ros.declarations import document
from accel_ros.errors import InputError

TEXT = (
    "format: 1\nsigma: 1e-3\nname: 010\nlist: [no, '1', -.5, 0x10]\nbase: &b {a: 1}\nmore: {<<: *b, c: ~}\n"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "f.yaml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    value = document.read(tmp_path / "f.yaml")
    fields = value.plain()
    assert (fields["sigma"], fields["list"], fields["more"]) == (
        0.001,
        ["no", "1", -0.5, 16],
        {"a": 1, "c": None},
    )
    assert value.mapping()["name"].text() == "010" and value.mapping()["name"].place.endswith("f.yaml:3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 1\nsize: 1\nsize: 2", 'f:3: duplicate key "size" (first at f:2)'),
        ("format: 1\nsise: 1", 'f:2: unknown key "sise" (did you mean "size"?)'),
        ("format: 2\nnew: 1", "f:1: this release cannot read format 2; upgrade accel_ros"),
        ("{format: 1, size:1}", 'f:1: unknown key "size:1"; put a space after the colon'),
        ("format: -+.inf", 'f:1: "format" must be a whole number'),
        ("size: 1", 'f:1: the key "format" is missing'),
        ("format: 1\nsize:\n\t- 1", "indent with spaces"),
        ("format: 1  # a:\xa0b\nsize:\xa01", "f:2: a no-break space"),
        ("format: '1'", "which its quotes make text"),
        ("# nothing", "the file is empty"),
        ("- 1", "must be a mapping"),
        ("[" * 50 + "]" * 50, "nested deeper"),
        ("[" * 5000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "more than the limit",
        ),
    ],
    ids=range(15),
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(InputError) as error:
        document.parse(text, "f").versioned(1, optional=["size"])
    assert message in str(error.value)


def test_whatever_yaml_writes_is_read_back_and_damage_is_only_ever_an_input_error():
    rng = random.Random(0)

    def anything(depth):
        scalars = [
            rng.randint(-(10**9), 10**9),
            rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30),
            True,
            None,
            "a: b",
            "12",
            "é",
        ]
        if depth and rng.random() < 0.7:
            items = [anything(depth - 1) for _ in range(rng.randint(0, 4))]
            return items if rng.random() < 0.5 else {f"k{n}": item for n, item in enumerate(items)}
        return rng.choice(scalars)

    for _ in range(300):
        data = {"root": anything(3)}
        text = yaml.safe_dump(data, default_flow_style=rng.choice([True, False, None]))
        assert document.parse(text, "f").plain() == data
        cut = rng.randrange(len(text))
        with contextlib.suppress(InputError):
            document.parse(text[:cut] + rng.choice("[]{}:&*!|'\"\0\t%?-") + text[cut + 1 :], "f").plain()


def test_a_long_file_has_the_same_values_and_limits_as_a_short_one():
    padding = "# a comment\n" * 2000
    assert document.parse(padding + "a: [1e-3, '2', no]", "f").plain() == {"a": [0.001, "2", "no"]}
    for text, cause in (("[" * 500_000, "f:2001: .*nest"), ("[" + "1," * 400_000, "200000 values")):
        with pytest.raises(InputError, match=cause):
            document.parse(padding + text, "f")
