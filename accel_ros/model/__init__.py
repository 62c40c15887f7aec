"""Plain data: what users write and what builds record. No pyopencl, rclpy or colcon."""
