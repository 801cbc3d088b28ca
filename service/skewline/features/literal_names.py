"""Matches the options that name single fields, such as --id, in which `*` is no wildcard."""

from collections.abc import Iterable

from skewline.names import FieldNames, Path, normalize_name, normalize_path


class LiteralNames(FieldNames):
    """
    >>> [(key,) in LiteralNames(["date*"]) for key in ("Date*", "date_of_birth")]
    [True, False]
    """

    def __init__(self, names: Iterable[str | None], *, known_paths: Iterable[Path] = ()) -> None:
        given_names = list(filter(None, names))
        super().__init__([name for name in given_names if "*" not in name], known_paths=known_paths)
        self._names_with_asterisk = {normalize_name(name) for name in given_names if "*" in name}

    def __contains__(self, path: Path) -> bool:
        return super().__contains__(path) or normalize_path(path) in self._names_with_asterisk
