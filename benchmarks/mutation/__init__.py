"""Mutation scores: the share of small planted faults that the harness catches."""
