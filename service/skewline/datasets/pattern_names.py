"""Escapes the column names that polars interprets as patterns: `*` and `^…$`."""

_SUFFIX = " "
"""A trailing space is invisible in messages, and ignored when a name is matched."""


def escape_name(name: str) -> str:
    """
    >>> escape_name("^a$"), escape_name("a"), unescape_name(escape_name("* "))
    ('^a$ ', 'a', '* ')
    """
    return name + _SUFFIX if _is_pattern(name.rstrip(_SUFFIX)) else name


def unescape_name(name: str) -> str:
    return name.removesuffix(_SUFFIX) if _is_pattern(name.rstrip(_SUFFIX)) else name


def _is_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))
