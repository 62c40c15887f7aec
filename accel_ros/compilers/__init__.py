"""Compilers that need no device. Backends build artefacts with them, and the runtime builds from source."""
