"""Label patterns. `*` is the only wildcard, since labels are full of brackets."""


def matches(pattern: str, label: str) -> bool:
    """Takes each literal piece at its first fit, so no pattern can make it backtrack."""
    first, *rest = pattern.split("*")
    if not rest:
        return label == pattern
    position, end = len(first), len(label) - len(rest[-1])
    if position > end or not label.startswith(first) or not label.endswith(rest[-1]):
        return False
    for piece in rest[:-1]:
        position = label.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True
