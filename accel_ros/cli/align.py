"""`accel-ros align`"""

import argparse
import re
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

from accel_ros.cli.common import DEADLINE, add_device, add_json, print_json
from accel_ros.errors import InputError
from accel_ros.formats.cloud import read_points
from accel_ros.geometry import pose
from accel_ros.ndt import Alignment, NdtMatcher, picture
from accel_ros.ndt.matcher import MIN_SCORE
from accel_ros.runtime import Runtime
from accel_ros.stages.cloud.functions import downsample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Before Python 3.14, argparse takes -1e-3 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("map", type=Path, metavar="MAP", help="a PCD or PLY file, or a folder of tiles")
    parser.add_argument("scan", type=Path, metavar="SCAN", help="a PCD or PLY file")
    parser.add_argument(
        "--guess",
        type=float,
        nargs=6,
        default=[0.0] * 6,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="the scan's pose in the map, in metres and radians (default: all 0)",
    )
    parser.add_argument("--resolution", type=float, default=1.0, metavar="R", help="in metres (default: 1)")
    parser.add_argument(
        "--leaf",
        type=float,
        metavar="L",
        help="thin the scan to voxels this wide; 0 for none (default: R / 10)",
    )
    parser.add_argument(
        "--search", type=float, metavar="RADIUS", help="try every heading, within this distance of the guess"
    )
    parser.add_argument(
        "--min-score", type=float, default=MIN_SCORE, metavar="S", help="of a match (default: %(default)s)"
    )
    parser.add_argument(
        "--plot",
        type=Path,
        nargs="?",
        const=Path("align.png"),
        metavar="FILE",
        help="draw a top view before and after (default: align.png)",
    )
    add_device(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    guess = pose.from_xyz_rpy(args.guess)
    if args.leaf is not None and not args.leaf >= 0:
        raise InputError(f"--leaf must be 0 or more, not {args.leaf:g}")
    map_points = read_points(args.map)
    scan = read_points(args.scan)
    runtime = Runtime(args.device, deadline=DEADLINE)
    matcher = NdtMatcher(runtime, map_points, args.resolution, min_score=args.min_score)
    leaf = args.resolution / 10 if args.leaf is None else args.leaf
    if leaf:
        scan = downsample(runtime, scan, leaf)
    if args.search is None:
        found = matcher.align(scan, guess)
    else:
        found = matcher.relocalise(scan, guess, args.search)

    if args.json:
        print_json({key: np.asarray(value).tolist() for key, value in asdict(found).items()})
    else:
        print(_report(found))
    if args.plot:
        after = "after" if found.converged else "after (not converged)"
        picture.placements(args.plot, map_points, scan, {"before": guess, after: found.transform})
    if not found.converged:
        print(f"not converged: {found.reason}", file=sys.stderr)
    return 0 if found.converged else 1


def _report(found: Alignment) -> str:
    return "\n".join(
        [
            "T_map_scan:",
            *(" ".join(f"{value:15.6f}" for value in row) for row in found.transform),
            "x y z roll pitch yaw: " + " ".join(f"{value:.4f}" for value in pose.to_xyz_rpy(found.transform)),
            f"converged: {'yes' if found.converged else 'no'}, after {found.iterations} iterations",
            f"score: {found.score:.2f}",
            f"transform probability: {found.transform_probability:.2f}",
            f"nearest-voxel likelihood: {found.nearest_voxel_likelihood:.2f}",
        ]
    )
