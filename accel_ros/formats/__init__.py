"""Reads and writes images, clouds, calibrations and bags, without ROS."""
