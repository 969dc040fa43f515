"""The names of a model's layers, for messages."""

_WIDTH = 60


def layer_name(tensor_name: str) -> str:
    """The converter joins the names of all the layers that it fused."""
    first = tensor_name.partition(";")[0]
    return first if len(first) <= _WIDTH else "..." + first[3 - _WIDTH :]
