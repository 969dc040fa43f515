"""Experiments on a device that explain a failure: reduction and blame."""
