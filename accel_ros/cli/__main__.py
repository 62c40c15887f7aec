import sys

from accel_ros.cli import main

sys.exit(main())
