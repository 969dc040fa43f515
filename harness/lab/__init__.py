"""Many devices, on one host or several, night after night."""
