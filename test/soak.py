"""Streams good and bad messages through a mixed graph for a long time. `make soak` runs it.

camera -> [rectify -> convolution] -> resize -> sink          [ ] is one container,
lidar  -> [crop_box] -> voxel_grid -> ndt -> sink             and the rest are processes

The frames come in bursts now and then, and change their size. An ordinary publisher keeps joining and leaving
the topic in front of resize, which so changes between handles and messages.
"""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import yaml
from camera_rig import info_of
from cloud_messages import cloud_message
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from pypcd4 import PointCloud
from ros_rig import Rig, image_message, stamped
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from accel_ros.geometry.pose import to_xyz_rpy
from accel_ros.simulation.scenes import Town

RATE, TICKS_A_SCAN, BAD_SHARE = 10, 3, 0.1
TICKS_A_FORMAT, TICKS_A_SETTING, TICKS_A_LOOP = 50, 200, 330
BURSTS = {100: 8, 1000: 30}  # every so many ticks, so many at once. The second overflows the queues.
TICKS_A_VISIT, VISIT_TICKS = 150, 40
SHUFFLED_TICKS = range(210, 250)  # of each loop: each frame has another size than the one before
GROWTH_MIB = 4  # what "flat" allows a process
FORMATS = [
    ("rgb8", (120, 160, 3), "u1"),
    ("mono8", (240, 320), "u1"),
    ("mono16", (97, 131), "u2"),
    ("bgra8", (120, 160, 4), "u1"),
]
SETTINGS = [
    {"convolution": {"preset": "sharpen"}, "resize": {"scale_width": 0.5}, "voxel_grid": {"leaf_size": 0.4}},
    {"convolution": {"preset": "box"}, "resize": {"scale_width": 0.75}, "voxel_grid": {"leaf_size": 0.5}},
]
CHAINS = [
    ["camera", "rectify", "convolution", "resize", "image sink"],
    ["lidar", "crop_box", "voxel_grid", "ndt", "pose sink"],
]
NODES = [name for chain in CHAINS for name in chain[1:-1]]
FATES = ("processed", "dropped", "rejected")
BAD_IMAGES = [
    lambda image: {"step": image.step - 1},
    lambda image: {"data": image.data[:-7]},
    lambda image: {"width": 0},
    lambda image: {"height": 2**31},
    lambda image: {"encoding": "rgb9"},
    lambda image: {"width": image.width - 8},  # so the CameraInfo is for another size
]
BAD_CLOUDS = [
    lambda cloud: {"data": cloud.data[:-7]},
    lambda cloud: {"fields": cloud.fields[1:]},
    lambda cloud: {"point_step": 5},
    lambda cloud: {"width": 0, "row_step": 0, "data": cloud.data[:0]},
    lambda cloud: {"data": b"\xff" * len(cloud.data)},  # all NaN
]


class Soak:
    def __init__(self, rig, seed):
        self.rig, self.random, self.town = rig, random.Random(seed), Town()
        self.processes = self.start_nodes()
        self.images = rig.publisher(Image, "/image_raw")
        self.infos = rig.publisher(CameraInfo, "/camera_info")
        self.clouds = rig.publisher(PointCloud2, "/points")
        laps = np.arange(TICKS_A_LOOP // TICKS_A_SCAN) / 1000
        self.scans = [self.town.scan(self.town.pose(lap), columns=200) for lap in laps]
        noise = np.random.default_rng(seed)
        self.pictures = [(noise.integers(0, 256, shape, kind), name) for name, shape, kind in FORMATS]
        self.counts, self.reports = defaultdict(Counter), {}
        self.spoilt, self.escaped = set(), []
        self.visitor = None
        rig.node.create_subscription(DiagnosticArray, "/diagnostics", self.on_report, 50)
        rig.node.create_subscription(Image, "/resize/image_raw", lambda m: self.sink("image sink", m), 50)
        rig.node.create_subscription(PoseStamped, "/ndt_pose", lambda m: self.sink("pose sink", m), 50)

    def start_nodes(self):
        rig, town = self.rig, self.town
        PointCloud.from_xyz_points(town.map(density=10)).save(map_path := rig.folder / "town.pcd")
        box = {f"{end}_{axis}": metres for axis in "xyz" for end, metres in (("min", -45.0), ("max", 45.0))}
        guests = [
            {"type": "rectify", "remappings": {"image": "image_raw"}},
            {"type": "convolution", "remappings": {"image": "image_rect"}},
            {"type": "crop_box", "remappings": {"input": "points", "output": "cropped"}, "parameters": box},
        ]
        thinning = {"leaf_size": 0.5, "filter_field_name": "", "min_points_per_voxel": 1}
        return {
            "container": rig.start("container", nodes=yaml.safe_dump(guests)),
            "resize": rig.start("resize", remap={"image/image_raw": "image_filtered"}),
            "voxel_grid": rig.start(
                "voxel_grid", remap={"input": "cropped", "output": "points_raw"}, **thinning
            ),
            "ndt": rig.start("ndt", map_path=map_path, initial_pose=[*map(float, to_xyz_rpy(town.pose(0)))]),
        }

    def on_report(self, message):
        for status in message.status:
            self.reports[status.name[1:]] = {pair.key: pair.value for pair in status.values}

    def sink(self, name, message):
        self.counts[name]["processed"] += 1
        if (name, message.header.stamp.sec, message.header.stamp.nanosec) in self.spoilt:
            self.escaped.append((name, message.header.stamp))

    def send(self, tick, bad_share):
        """Time jumps back at each loop. A microsecond a loop keeps every stamp distinct."""
        loop, step = divmod(tick, TICKS_A_LOOP)
        now = 100 + step / RATE + loop / 1e6
        turn = tick if step in SHUFFLED_TICKS else tick // TICKS_A_FORMAT
        picture = self.pictures[turn % len(FORMATS)]
        image = image_message(*picture, now)
        self.infos.publish(stamped(info_of(image.width, image.height, focal=float(image.width)), now))
        self.publish(self.images, image, CHAINS[0], BAD_IMAGES, bad_share)
        self.visit(tick % TICKS_A_VISIT, image_message(*picture, now + 0.01))
        if step % TICKS_A_SCAN == 0:
            cloud = cloud_message(self.scans[step // TICKS_A_SCAN], now, "base_link")
            self.publish(self.clouds, cloud, CHAINS[1], BAD_CLOUDS, bad_share)

    def visit(self, step, image):
        """The visitor stays quiet for a while before it leaves, or DDS would give its last frames up."""
        if step == TICKS_A_VISIT - VISIT_TICKS:
            self.visitor = self.rig.publisher(Image, "/image_filtered")
        elif self.visitor and step == 0:
            self.rig.node.destroy_publisher(self.visitor)
            self.visitor = None
        is_quiet = step >= TICKS_A_VISIT - 15 or step % 4
        if self.visitor and not is_quiet and self.visitor.get_subscription_count():
            self.visitor.publish(image)
            self.counts["visitor"]["processed"] += 1

    def publish(self, publisher, message, chain, faults, bad_share):
        if self.random.random() < bad_share:
            for field, value in self.random.choice(faults)(message).items():
                setattr(message, field, value)
            self.spoilt.add((chain[-1], message.header.stamp.sec, message.header.stamp.nanosec))
            self.counts[chain[0]]["bad"] += 1
        self.counts[chain[0]]["processed"] += 1
        publisher.publish(message)

    def transports(self, name):
        links = self.reports.get(name, {}).items()
        return next((how for key, how in links if key.startswith("in ")), "")

    def connect(self):
        def ready():
            linked = all(self.transports(name) == "shared memory" for name in ("resize", "voxel_grid", "ndt"))
            return linked and all(self.counts[chain[-1]]["processed"] for chain in CHAINS)

        self.rig.until(ready, "the graph to carry frames", lambda: self.send(0, 0), every=0.5)

    def spin(self, until):
        self.rig.until(lambda: time.monotonic() > until, every=0.01)

    def ledger(self):
        """Every station's counts, once they have stood still for five seconds."""
        before = None
        while True:
            for name in NODES:
                self.counts[name] = Counter({fate: int(self.reports[name][fate]) for fate in FATES})
            if (now := {name: Counter(counts) for name, counts in self.counts.items()}) == before:
                return now
            before = now
            self.spin(time.monotonic() + 5)

    def stream(self, seconds):
        """Returns each process's `usage`, sampled once a second."""
        samples, settings = defaultdict(list), itertools.cycle(SETTINGS)
        due = began = time.monotonic()
        for tick in itertools.takewhile(lambda _: time.monotonic() < began + seconds, itertools.count()):
            if tick % TICKS_A_SETTING == 0:
                for name, values in next(settings).items():
                    assert (result := self.rig.set(name, values)).successful, result.reason
            self.send(tick, BAD_SHARE)
            if tick % RATE == 0:
                for name, process in self.processes.items():
                    samples[name].append(usage(process))
            if tick % (60 * RATE) == 0:
                used = (f"{name} {s[-1][0]:.1f} MiB, {sum(s[-1][1:])} fds" for name, s in samples.items())
                print(f"{(time.monotonic() - began) / 60:4.1f} min:", "; ".join(used), flush=True)
            if not any(20 <= tick % every < 20 + length for every, length in BURSTS.items()):
                self.spin(due := max(due + 1 / RATE, time.monotonic() + 0.02))
        return samples


def usage(process):
    """MiB, descriptors of shared frames, and other descriptors."""
    kinds = Counter()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds["memfd:accel_ros" in str(descriptor.readlink())] += 1
    return process.memory / 2**20, kinds[True], kinds[False]


def leaks(samples):
    """The first quarter is warm-up, and the last is held to the second.

    A pool of shared frames grows and shrinks with the sizes and the backlog, so those have a range.
    """
    print(f"\n{'process':12}{'median MiB':>16}{'descriptors':>14}{'and of shared frames':>24}")
    for name, series in samples.items():
        _, early, _, late = np.array_split(series, 4)
        (memory, _, files), (memory_now, _, files_now) = (np.median(part, axis=0) for part in (early, late))
        frames = " -> ".join(f"{part[:, 1].min():.0f}..{part[:, 1].max():.0f}" for part in (early, late))
        print(f"{name:12}{memory:7.1f} -> {memory_now:5.1f}{files:8.0f} -> {files_now:2.0f}{frames:>24}")
        if memory_now > memory + GROWTH_MIB:
            yield f"{name} grew by {memory_now - memory:.1f} MiB"
        if files_now > files or late[:, 1].min() > early[:, 1].max():
            yield f"{name} leaked descriptors"


def losses(soak, counts):
    print(f"\n{'station':12}{'sent to it':>11}{''.join(f'{fate:>11}' for fate in FATES)}  by")
    for chain in CHAINS:
        for source, name in itertools.pairwise(chain):
            sent, fates = counts[source]["processed"], [counts[name][fate] for fate in FATES]
            if name == "resize":
                sent += counts["visitor"]["processed"]
            print(f"{name:12}{sent:11}{''.join(f'{n:11}' for n in fates)}  {soak.transports(name) or 'DDS'}")
            if sum(fates) != sent:
                yield f"{name} was sent {sent} frames and accounts for {sum(fates)}"
        bad, arrived = counts[chain[0]]["bad"], counts[chain[-1]]["processed"]
        good = counts[chain[0]]["processed"] - bad
        if "resize" in chain:
            good += counts["visitor"]["processed"]
        print(f"{chain[0]}: {bad} bad and {good} good sent, {arrived} arrived\n")
        if arrived < 0.9 * good:
            yield f"only {arrived} of the {chain[0]}'s {good} good frames arrived"
    if soak.escaped:
        yield f"{len(soak.escaped)} bad frames gave a result, the first being {soak.escaped[0]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20, help="under 20, warm-up may pass for a leak")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="accel_ros_soak_"))
    print(f"The nodes' logs are in {folder}", flush=True)
    rig = Rig(folder)
    try:
        soak = Soak(rig, args.seed)
        soak.connect()
        before = soak.ledger()
        samples = soak.stream(60 * args.minutes)
        counts = {name: total - before.get(name, Counter()) for name, total in soak.ledger().items()}
        faults = [*leaks(samples), *losses(soak, counts)]
        faults += [f"{name} exited with {code}" for name, p in soak.processes.items() if (code := p.stop())]
    finally:
        with contextlib.redirect_stdout(None):  # it would print the logs
            rig.close()
    if faults:
        sys.exit("\n".join(f"FAILED: {fault}" for fault in faults))
    print("passed")


if __name__ == "__main__":
    main()
