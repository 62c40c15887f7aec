"""Packages, as source or installed, and the ament index that finds them."""
