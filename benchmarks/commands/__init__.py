"""Time and memory of every command, and of its Python call."""
