"""The path of a frame through a node. Start at `loop`."""
