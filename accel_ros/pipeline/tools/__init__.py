"""What the commands do with a pipeline: explain it, tune it, and build it ahead of time."""
