"""Builds any operator at any size, on any kind of values and with any neighbours, from one table.

The `boundary`, `values` and `form` families and version 2 of the random graphs all use it. Every default, limit and
draw here is part of what their labels mean.
"""
