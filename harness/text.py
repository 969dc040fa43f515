"""Wording that messages and reports share."""

from collections.abc import Sequence


def printable(text: object, keep: str = "") -> str:
    """Escapes all but `keep` that could steer a terminal or, by not being UTF-8, break a JSON file."""
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in str(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def first_few(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """As in `a, b, and 7 more`."""
    return separator.join(at_most(items, limit))


def at_most(items: Sequence[str], limit: int, where: str = "", indent: str = "") -> list[str]:
    """The first items, and then one that counts the others. `where` says where to find those."""
    more = [f"and {len(items) - limit:,} more{where}"] if len(items) > limit else []
    return [indent + item for item in (*items[:limit], *more)]
