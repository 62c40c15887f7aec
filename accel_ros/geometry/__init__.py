"""Cameras, poses and the layout of images."""
