"""Moves a firmware's artefacts to a robot as one file, and switches between such bundles atomically."""
