"""A node as a program. Whatever affects the whole process is here, and is done by `run`."""
