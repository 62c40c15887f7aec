"""What the C++ library asks of Python: plans with their binaries, and kernels that need a compiler."""
