"""Publicly reported accelerator bugs, re-created as Python defects of the virtual device."""
