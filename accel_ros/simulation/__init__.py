"""Generated scenes and a ray-cast lidar, for the demonstration, the benchmarks and the tests."""
