"""The graph type, its file formats, and what cuts, matches and rewrites it."""
