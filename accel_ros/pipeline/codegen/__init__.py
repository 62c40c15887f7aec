"""Writes the OpenCL C of a group of steps, or its instructions for the generic kernel."""
