"""The CPU schedule: strips of rows, ring buffers between steps, and explicit vectors."""
