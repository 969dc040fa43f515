"""Wording that messages and reports share."""


def printable(text: object, keep: str = "") -> str:
    """Escapes all but `keep` that could steer a terminal or, by not being UTF-8, break a JSON file."""
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in str(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
