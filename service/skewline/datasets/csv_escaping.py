"""Escapes CSV cells that a spreadsheet would evaluate as formulas."""

import re

_FORMULA_PATTERN = re.compile(r"'*([=+@\t\r]|-(?![\d.]+$))")


def escape_formula(cell: str) -> str:
    """
    >>> escape_formula("=1+1"), escape_formula("-5"), unescape_formula(escape_formula("'=1+1"))
    ("'=1+1", '-5', "'=1+1")
    """
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell
