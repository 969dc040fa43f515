"""Phones, emulators, qemu and the virtual device, behind one interface."""
