"""Stages: the operations that pipelines and nodes are made of."""
