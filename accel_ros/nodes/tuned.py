"""Runs any command with the nodes' tuning: `ros2 run accel_ros tuned ros2 run my_camera driver`."""

import os
import sys

from accel_ros.ros.process import tuning


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print("usage: tuned COMMAND [ARGUMENT...]", file=sys.stderr)
        sys.exit(2)
    settings, advice = tuning.settings()
    if advice:
        print(f"tuned: {advice}", file=sys.stderr)
    try:
        os.execvpe(sys.argv[1], sys.argv[1:], os.environ | settings)
    except OSError as error:
        sys.exit(f"tuned: cannot run {sys.argv[1]}: {error.strerror}")


if __name__ == "__main__":
    main()
