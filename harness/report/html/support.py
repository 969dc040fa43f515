"""What each accelerator supports, as a table of operators by data type."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.support import OperatorSupport, TargetSupport

_USUAL_TYPES = ("float32", "float16", "uint8", "int8", "int16", "int32")


@dataclass(frozen=True, slots=True)
class SupportTable:
    """The operators and types of which a target took any node. Those of which it took none are only named."""

    rows: dict[str, dict[str, OperatorSupport]]
    types: list[str]
    declined_operators: list[str]
    declined_types: list[str]


def support_table(support: TargetSupport) -> SupportTable:
    operators = support.operators
    rows = {op: cells for op, cells in operators.items() if any(cell.taken for cell in cells.values())}
    tried = {dtype for cells in operators.values() for dtype in cells}
    taken = {dtype for cells in rows.values() for dtype, cell in cells.items() if cell.taken}
    types = [dtype for dtype in _USUAL_TYPES if dtype in taken] + sorted(taken.difference(_USUAL_TYPES))
    return SupportTable(rows, types, sorted(operators.keys() - rows.keys()), sorted(tried - taken))
