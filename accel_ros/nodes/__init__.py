"""Each module here is an executable of the package."""
