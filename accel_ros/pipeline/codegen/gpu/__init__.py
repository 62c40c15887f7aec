"""The GPU schedule: tiles in local memory, blocks in registers, and aligned words."""
