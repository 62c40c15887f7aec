"""Runs a package's declared cases under Oclgrind and on real devices, and compares what they give."""
