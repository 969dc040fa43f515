"""Writes cases as an AOSP test module, which runs under Tradefed with no host."""
