"""Runs a pipeline over recorded images: files, folders and bags."""
