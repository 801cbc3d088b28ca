"""The one place that matches a field name, as a user writes it, to the path of an event's field.

`a.b` names a nested field and a flattened column alike. Letter case is ignored, and a space equals
an underscore. A name may include an envelope or a type wrapper that has been removed.
"""

import difflib
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

Path = tuple[str, ...]

TOPIC_KINDS = (
    "scores",
    "queries",
    "labels",
    "dead-letters",
    "candidates",
    "models",
    "state",
    "offsets",
    "archive",
    "archive-index",
    "changelog",
    "snapshots",
)
"""The service's topics are named `<name>.<kind>`. The last two exist only with --entity."""


EVENT_LIST_KEYS = (
    *("notificationItems", "Records", "data", "events", "messages"),
    *("notifications", "payments", "transactions", "charges"),
)
"""The keys under which an envelope holds a list of one event."""
_ENVELOPE_KEYS = (
    *("payload", "after", "dynamodb", "NewImage", "fullDocument", "NotificationRequestItem"),
    *EVENT_LIST_KEYS,
)
_ENVELOPE_PREFIX_PATTERN = re.compile(rf"(?i)(?:{'|'.join(_ENVELOPE_KEYS)})(?:\.0|\[0\])?\.(?=.)")
_TYPE_WRAPPER_PATTERN = re.compile(r"\.(?:[SNML]|BOOL|\$\w+)(?=\.|$)")
_FIRST_ITEM_PATTERN = re.compile(r"(?:\.0|\[0\])(?=\.)")
_OLD_ROW_PREFIX = r"((.*\.)?(before|oldimage|fulldocumentbeforechange|updatedfields)\.)?"
"""A stored event may still have its envelope, in which these keys repeat the row's fields."""


def normalize_name(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def normalize_path(path: Path) -> str:
    """
    >>> normalize_path(("Card", "Last 4")) == normalize_path(("card.last_4",))
    True
    """
    return normalize_name(".".join(path))


def list_unwrapped_names(name: str) -> list[str]:
    """Return the names that `name` has once envelopes and type wrappers are removed.

    >>> list_unwrapped_names("payload.after.id"), list_unwrapped_names("NewImage.card.M.bin.N")[-1]
    (['after.id', 'id'], 'card.bin')
    """
    names = [name]
    while match := _ENVELOPE_PREFIX_PATTERN.match(names[-1]):
        names.append(names[-1][match.end() :])
    names += [_TYPE_WRAPPER_PATTERN.sub("", spelling) for spelling in names]
    return list(dict.fromkeys(names))[1:]


def get_candidate_paths(name: str) -> list[Path]:
    """Return the paths that spell `name` exactly: split at dots or not, enveloped or not."""
    paths, *unwrapped_paths = (
        [(spelling,), tuple(spelling.split("."))]
        for spelling in (name, *list_unwrapped_names(name))
    )
    payload_paths = [("payload", *path) for path in paths]
    return list(dict.fromkeys(chain(paths, payload_paths, *unwrapped_paths)))


def resolve_name(name: str, paths: Iterable[Path]) -> Path | None:
    """Return the path that `name` names. Exact spellings come first, and unwrapped ones last.

    >>> resolve_name("Payment.ID", [("amount",), ("payment", "id")])
    ('payment', 'id')
    """
    paths = list(paths)
    for spellings in ([name, f"payload.{name}"], list_unwrapped_names(name)):
        exact_paths = (
            path
            for path in get_candidate_paths(name)
            if ".".join(path) in spellings and path in paths
        )
        other_paths = (
            path
            for spelling in map(normalize_name, spellings)
            for path in paths
            if normalize_path(path) == spelling
        )
        if path := next(chain(exact_paths, other_paths), None):
            return path
    return None


def suggest_names(name: str, known_names: Iterable[str]) -> list[str]:
    """Return up to three of `known_names`, nearest to `name` first."""
    names = {normalize_name(known_name): known_name for known_name in known_names}
    name = normalize_name(name)
    nested_matches = [key for key in names if key.endswith(f".{name}")]
    matches = dict.fromkeys(nested_matches + difflib.get_close_matches(name, names))
    return [names[key] for key in matches][:3]


class PathIndex:
    """Maps other spellings of a path to that path, in constant time. An envelope is optional.

    >>> PathIndex([("payload", "after", "card", "bin")]).resolve(("Card.BIN",))
    ('payload', 'after', 'card', 'bin')
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = dict.fromkeys(paths)
        names = {".".join(path): path for path in reversed(self._paths)}
        self._paths_by_name = {
            normalize_name(unwrapped_name): path
            for name, path in names.items()
            for unwrapped_name in list_unwrapped_names(name)
        } | {normalize_name(name): path for name, path in names.items()}

    def resolve(self, path: Path) -> Path | None:
        if path in self._paths:
            return path
        spellings = (name := ".".join(path), *list_unwrapped_names(name))
        return next(
            filter(None, map(self._paths_by_name.get, map(normalize_name, spellings))), None
        )

    def has_descendant(self, path: Path) -> bool:
        """Whether a path that starts with `path` can resolve."""
        name = f"{'.'.join(path)}.key"
        spellings = (spelling[:-4] for spelling in (name, *list_unwrapped_names(name)))
        return not self._parent_names.isdisjoint(map(normalize_name, spellings))

    @cached_property
    def _parent_names(self) -> set[str]:
        return {""} | {
            name[: dot.start()] for name in self._paths_by_name for dot in re.finditer(r"\.", name)
        }


class FieldNames:
    """A set of field name patterns, in which `*` matches any text.

    An object's name matches its descendants. With `at_any_depth`, a name also matches the end of a
    longer path. `known_paths` are the events' own: if they have `data.x`, then that name does not
    include an envelope, and so does not match `x`.

    >>> ("customer", "Email") in FieldNames(["email"], at_any_depth=True)
    True
    >>> [("x",) in FieldNames(["data.x"], known_paths=paths) for paths in ([], [("data", "x")])]
    [True, False]
    """

    def __init__(
        self, names: Iterable[str], *, at_any_depth: bool = False, known_paths: Iterable[Path] = ()
    ) -> None:
        names, known_names = list(names), list(map(normalize_path, known_paths))
        # `items.0.name` is `items.name`.
        names += [_FIRST_ITEM_PATTERN.sub("", name) for name in names]
        # A form key such as `customer[email]` or `email[0]` is a path too.
        prefix, suffix = (r"(.*[.\[])?", r"[.\[\]]") if at_any_depth else (r"(payload\.)?", r"\.")
        old_row_prefix = _OLD_ROW_PREFIX if at_any_depth else ""
        unwrapped_names = [
            unwrapped_name
            for name in names
            for unwrapped_name in _list_unwrapped_patterns(name, known_names, is_eager=at_any_depth)
        ]
        self._pattern = re.compile(
            rf"({prefix}({_join_patterns(names)})|{old_row_prefix}({_join_patterns(unwrapped_names)}))"
            rf"({suffix}.*)?",
            re.DOTALL,
        )

    def __contains__(self, path: Path) -> bool:
        name = ".".join(path)
        plain_name = _FIRST_ITEM_PATTERN.sub("", _TYPE_WRAPPER_PATTERN.sub("", name))
        return any(self._pattern.fullmatch(normalize_name(text)) for text in {name, plain_name})


def list_ambiguous_heads(names: Iterable[str]) -> set[str]:
    """Return the heads, such as `data.x`, that can belong to an event as well as to an envelope."""
    keys = tuple(f"{key.casefold()}." for key in EVENT_LIST_KEYS)
    heads = (get_name_head(item) for name in names for item in (name, *list_unwrapped_names(name)))
    return {head for head in heads if head.startswith(keys)}


def _join_patterns(names: Iterable[str]) -> str:
    patterns = (re.escape(normalize_name(name)).replace(r"\*", ".*") for name in names)
    return "|".join(patterns) or "(?!)"


def get_name_head(name: str) -> str:
    """Return the first two keys of `name`, which show whether the first is an envelope's."""
    return ".".join(normalize_name(name).split(".")[:2])


def _list_unwrapped_patterns(name: str, known_names: list[str], *, is_eager: bool) -> list[str]:
    """`*.x` includes an envelope if it matches none of `known_names`, or if `is_eager`."""
    patterns = []
    for spelling in (name, *list_unwrapped_names(name)):
        patterns.append(spelling)
        is_head = re.compile(rf"({_join_patterns([get_name_head(spelling)])})(\.|$)").match
        if any(map(is_head, known_names)):
            break
    if is_eager or not any(map(re.compile(_join_patterns([name])).fullmatch, known_names)):
        # `patterns` grows in the loop, since `*.*.x` has two envelopes.
        for pattern in patterns:
            head, _, remainder = pattern.partition(".")
            is_key = re.compile(_join_patterns([head])).fullmatch
            if "*" in head and remainder and any(is_key(key.casefold()) for key in _ENVELOPE_KEYS):
                patterns += {remainder, *list_unwrapped_names(remainder)}.difference(patterns)
    # `data.*` is more likely to name an object of the event than all of its fields.
    return [pattern for pattern in patterns[1:] if pattern.strip("*.")]
