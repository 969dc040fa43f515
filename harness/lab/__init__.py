"""Many devices on many hosts, every night."""
