"""The host's reference, and the verdict of the numbers."""
