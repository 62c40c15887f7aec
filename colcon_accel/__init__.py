"""Our colcon extensions. colcon imports them for every command, so they import accel_ros only when used."""
