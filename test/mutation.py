"""Spoils good files, for the seeded tests of their parsers."""

import json

JUNK = [{"x": {}}, [[]], "", "a b", "/", "\0", "x" * 5000, -1, 2.5]


def mutated(data, rng, junk=JUNK):
    """`data` with one value dropped, renamed or replaced."""
    data = json.loads(json.dumps(data))
    holders = [data]
    for holder in holders:
        inside = holder.values() if isinstance(holder, dict) else holder
        holders += [value for value in inside if value and type(value) in (dict, list)]
    holder, key = rng.choice(
        [(h, key) for h in holders for key in (h if isinstance(h, dict) else range(len(h)))]
    )
    value = holder.pop(key)
    if isinstance(holder, dict) and (dice := rng.random()) < 0.8:
        holder |= {key + "s": value} if dice < 0.2 else {key: rng.choice(junk)}
    return data


def damaged(data, rng):
    """Bytes that are cut short, or have a short run replaced."""
    at = rng.randrange(len(data))
    patch = rng.choice([b"", rng.randbytes(1), b"\0", b"\n", b"\t", b"-", b"e999", b"[]", b'"', b"../"])
    return data[:at] + patch + (data[at + rng.randrange(4) :] if rng.random() < 0.9 else b"")
