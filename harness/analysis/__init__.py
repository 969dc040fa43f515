"""Finds what a run's failures have in common. It never drives a device."""
