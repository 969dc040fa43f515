"""An NNAPI driver in NumPy, in which defects can be planted."""
