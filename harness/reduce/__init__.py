"""Experiments on a device that explain a failure: reduction, probing and blame."""
