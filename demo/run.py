"""`make demo`: builds examples with colcon, streams frames through nodes, finds obstacles, and localises."""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import obstacles
import pictures
import rclpy
from sensor_msgs.msg import Image

from accel_ros.errors import AccelError
from accel_ros.formats import images
from accel_ros.formats.messages import pixels
from accel_ros.ros import HostImage
from accel_ros.ros.messages.image import ImageConversion
from accel_ros.ros.process import tuning

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
EDGES = "-4 -4 -4; -4 32 -4; -4 -4 -4"
FRAMES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path, help="a picture to stream in place of the generated scene")
    parser.add_argument("--output", type=Path, default=Path("build/demo"), help="the folder to work in")
    args = parser.parse_args()
    before = photo(args.image) if args.image else pictures.discs()
    folder = args.output.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # The demo keeps to itself, even on a robot's network.
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="", ROS_LOG_DIR=f"{folder}/log"
    )
    os.environ.setdefault("ROS_DOMAIN_ID", "100")

    heading("Building the examples")
    packages = [EXAMPLES / "vector_add", EXAMPLES / "frame_blend"]
    build = ["colcon", "build", "--merge-install", "--base-paths", *packages]
    built = subprocess.run(build, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if built.returncode:
        raise AccelError(f"colcon failed:\n{built.stdout}")
    print(*(line for line in built.stdout.splitlines() if line.startswith("Finished")), sep="\n", flush=True)
    subprocess.run(sourced("install/lib/vector_add/vadd"), cwd=folder, check=True)

    heading(f"Streaming {before.shape[1]}x{before.shape[0]} frames through `convolution` and `blend`")
    print(
        "On a first run `convolution` compiles its kernels, and `blend` may warn while it waits.", flush=True
    )
    convolution = [
        sys.executable,
        "-m",
        "accel_ros.nodes.convolution",
        "--ros-args",
        "-p",
        f"kernel:='{EDGES}'",
    ]
    blend = [
        "install/lib/frame_blend/blend",
        "--ros-args",
        "-r",
        "first:=image",
        "-r",
        "second:=image_filtered",
    ]
    with started(convolution, folder) as first, started(blend, folder) as second:
        after = stream(before, [first, second])
    picture = folder / "before_and_after.png"
    picture.write_bytes(images.encode(images.HostArray(np.hstack([before, after]), "rgb8"), ".png"))
    print(f"\nWrote {picture}: the frame sent, and beside it the frame blended with its edges")

    heading("Finding obstacles in a stereo pair")
    obstacles.run(EXAMPLES / "obstacles/stereo.yaml", folder / "obstacles.png")

    heading("Localising a simulated drive with NDT")
    subprocess.run([sys.executable, "-m", "accel_ros.ndt.demo", folder], check=True)


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def sourced(*command: str) -> list[str]:
    return ["sh", "-c", '. install/local_setup.sh && exec "$@"', "sh", *command]


@contextlib.contextmanager
def started(command: list[str], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(sourced(*command), cwd=folder) as process:
        try:
            yield process
        finally:
            process.terminate()


def stream(frame: np.ndarray, nodes: list[subprocess.Popen[bytes]]) -> np.ndarray:
    """Plays an ordinary camera and viewer. Returns the last result."""
    tuning.apply()
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("demo")
    camera, results = node.create_publisher(Image, "image", 10), []
    node.create_subscription(Image, "blended", lambda result: results.append(result), 10)
    message = ImageConversion().to_message(HostImage(frame, "rgb8"))

    def round_trip() -> tuple[float, Image]:
        for _ in range(120):
            if any(process.poll() is not None for process in nodes):
                break
            start, message.header.stamp = time.monotonic(), node.get_clock().now().to_msg()
            camera.publish(message)
            while time.monotonic() < start + 1:
                rclpy.spin_once(node, timeout_sec=0.1)
                if results and (result := results.pop()).header.stamp == message.header.stamp:
                    return time.monotonic() - start, result
        raise AccelError("no frame came back from the nodes; their log is above")

    seconds = [round_trip()[0] for _ in range(FRAMES)]
    with subprocess.Popen(["accel-ros", "top", "--once"], stdout=subprocess.PIPE, text=True) as top:
        while top.poll() is None:
            seconds.append(round_trip()[0])
        print(f"\n{top.communicate()[0]}")
    print(f"{len(seconds)} frames; there and back took {1e3 * np.median(seconds[-FRAMES:]):.1f} ms")
    result = pixels(round_trip()[1])
    node.destroy_node()
    rclpy.shutdown()
    return result


def photo(path: Path) -> np.ndarray:
    found = np.atleast_3d(images.read(path).pixels)
    if found.dtype != np.uint8:
        found = np.nan_to_num(found.astype(float), posinf=0, neginf=0).clip(0)
        found = (255 * found / (found.max() or 1)).astype(np.uint8)
    return np.ascontiguousarray(found[..., :3] if found.shape[2] > 2 else found[..., :1].repeat(3, axis=2))


if __name__ == "__main__":
    try:
        main()
    except (AccelError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
