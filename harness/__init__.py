"""Differential tests for Android NNAPI drivers against TFLite's CPU."""
