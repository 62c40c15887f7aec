import json
import random
from pathlib import Path

from mutation import damaged, mutated

from accel_ros.deployment.bundle import Listing, Member
from accel_ros.errors import InputError


def test_any_slip_in_a_list_of_files_reads_back_or_is_refused_by_name():
    files = {
        "share/p/firmware.yaml": Member(12, "ab" * 32, False),
        "share/p/program.sh": Member(0, "cd" * 32, True),
    }
    good, rng, refused = Listing("share/p/firmware.yaml", files).to_bytes(), random.Random(0), 0
    assert Listing.parse(good, Path("a.tar.gz")).files == files
    for trial in range(400):
        data = damaged(good, rng) if trial % 2 else json.dumps(mutated(json.loads(good), rng)).encode()
        try:
            listing = Listing.parse(data, Path("a.tar.gz"))
        except InputError as error:
            refused += 1
            assert "a.tar.gz" in str(error)
        else:
            assert Listing.parse(listing.to_bytes(), Path("a.tar.gz")) == listing
            assert not any(name.startswith("/") or ".." in Path(name).parts for name in listing.files)
    assert 100 < refused < 400
