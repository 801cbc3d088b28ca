"""What a field's name says about its role, such as an entity, the event's time or its amount."""

import re
from enum import IntEnum, auto
from typing import NamedTuple

from skewline.events.sensitive_names import split_words
from skewline.names import Path


class EntityKind(IntEnum):
    """In the order in which entities are suggested."""

    CUSTOMER = auto()
    CARD = auto()
    PAYEE = auto()
    DEVICE = auto()
    TERMINAL = auto()
    IP_ADDRESS = auto()
    EMAIL = auto()
    PHONE = auto()
    UNKNOWN = auto()


class EntityName(NamedTuple):
    kind: EntityKind
    suffix: str
    """The words after the entity's noun, such as `id` or `fingerprint`. It can be empty."""


def _compile_words(words: str) -> re.Pattern[str]:
    """Match any of the space-separated patterns as a whole word of `split_words`' result."""
    return re.compile(rf"(?<![^_])(?:{'|'.join(words.split())})(?![^_])")


_PAYEE_NOUNS = (
    "merchant merch mer mrch mid shop store seller vendor retailer acceptor payee recipient "
    "receiver beneficiary benef creditor counterparty counter_party dest destination dst biller"
)
_NOUNS_BY_KIND = {
    EntityKind.CUSTOMER: (
        "customer cust cus cst client cliente kunden? user usr uid account acct acc acnt iban "
        "member shopper buyer consumer player subscriber card_?holder holder payer payor sender "
        "debtor orig origin originator src wallet"
    ),
    EntityKind.CARD: "(?:credit|debit)?card crd cc ccn [df]?pan instrument payment_?method",
    EntityKind.PAYEE: _PAYEE_NOUNS,
    EntityKind.DEVICE: "device dev dvc browser visitor cookie imei udid idfa idfv fingerprint",
    EntityKind.TERMINAL: "terminal term tid pos atm",
    EntityKind.IP_ADDRESS: "(?:ip(?:_?v_[46])?|remote(?=_?addr))(?:_?addr(?:ess)?)?",
    EntityKind.EMAIL: "e?_?mail(?:_?addr(?:ess)?)?",
    EntityKind.PHONE: "phone telephone mobile msisdn",
}
_SUFFIX = (
    r"(?:_?(?:id|identifier|uuid|guid|key|ref|reference|number|num|nbr|no|nr|code|token"
    r"|fingerprint|fp|hash|hashed|masked|sha_\d+|name))*"
)
# The first match is the longest, so `card_fingerprint` is a card and not a device.
_ENTITY_PATTERN = re.compile(
    "(?<![^_])(?:"
    + "|".join(f"(?P<{kind.name}>{'|'.join(n.split())})" for kind, n in _NOUNS_BY_KIND.items())
    + f")(?P<suffix>{_SUFFIX})$"
)
_UNKNOWN_ENTITY_PATTERN = re.compile(r"[a-z]{3}_(?:id|uuid|guid)$")
_PAYEE_PATTERN = _compile_words(f"{_PAYEE_NOUNS} to target")
_NON_ENTITY_PATTERN = _compile_words(
    "transaction trans txn? trx payment pay charge order event message msg request trace span "
    "correlation session invoice receipt auth authori[sz]ation transfer refund dispute claim "
    "batch record row object intent cart checkout category type status reason currency country "
    "state region city location geo zip postal postcode mcc bin iin issuer bank acquirer product "
    "item sku plan campaign model rule version schema"
)
_DERIVED_PATTERN = _compile_words(
    "avg average mean median std min max count cnt nb freq frequency per since prev previous "
    "prior last first ratio rate risk score rank window velocity distinct age days? hours? "
    "weeks? months? is has ^n ^num ^number_of [0-9]+_[mhdw]"
)
_AMOUNT_PATTERN = re.compile(
    r"(?<![^_])(?:(?P<amount>[a-z]*(?:amount|amt)|montant|betrag|importe|monto|valor)"
    r"|total|gross|price|value|sum)"
    r"(?:_(?:value|total|in|minor|units?|cents|micros|local|base|paid|usd|eur|gbp))*$"
)
_OTHER_AMOUNT_PATTERN = _compile_words(
    "refund(?:ed)? fees? tax vat tip discount shipping cashback balance limit available disputed? "
    "chargeback log norm normali[sz]ed scaled lifetime daily monthly"
)
_EVENT_TIME_PATTERN = _compile_words(
    "created? creation time timestamp datetime date ts dt when occurred seconds"
)
_OTHER_TIME_PATTERN = _compile_words(
    "[a-z]*birth[a-z]* dob born exp expir[a-z]+ valid until due since last prev previous first "
    "open(?:ed|ing)? sign_?(?:ed_?)?up regist[a-z]+ joined issued? settle[a-z]* deliver[a-z]* "
    "ship[a-z]* refund[a-z]* dispute[a-z]* chargeback report[a-z]* label[a-z]*"
)
_OWNER_PATTERN = _compile_words(" ".join(_NOUNS_BY_KIND.values()))
_MONEY_WORDS = (
    "[a-z]*(?:amount|amt) montant betrag importe monto valor (?:sub)?total gross net price cost "
    "fees? tax vat tip discount shipping cashback balance limit cents"
)
_MONEY_PATTERN = _compile_words(_MONEY_WORDS)
_COUNT_WORDS = "count cnt nb qty quantity distinct unique ratio rate percent pct ^n ^num number_of"
_COUNT_PATTERN = _compile_words(_COUNT_WORDS)
_MEASUREMENT_PATTERN = _compile_words(
    f"{_MONEY_WORDS} {_COUNT_WORDS} sum avg average mean median std min max per by since freq "
    "frequency velocity score rank level points age tenure duration elapsed latency ms secs? "
    "seconds? minutes? hours? days? weeks? months? years? pop population income salary revenue "
    "spend spent volume value deposit premium distance dist km miles mileage meters? metres? "
    "lat latitude lon long lng longitude altitude size length width height weight area bytes"
)
_CLASS_NAME_PATTERN = re.compile(
    r"(?<![^_])(?<!per_)(?<!by_)(?:name|type|kind|status|state|category|mode|method|reason|channel"
    r"|country|(?:currency|ccy)(?:_iso|_numeric)?|region|city|postal|sku|asn|port|suffix|prefix"
    r"|(?:last|first)_?(?:[2468]|four|six|digits)(?:_digits)?)$"
)
_PARTY_NAME_PATTERN = re.compile(
    r"^(?:[^_]*[^_s]_)?(?:user|customer|client|card|merchant|shop|store|seller|vendor|terminal|device"
    r"|payee|payer|recipient|sender|bank|issuer|acquirer|branch|product)$"
)
"""With a plural or more words before it, the party is what is measured: `failed_logins_user`."""
_RELATION_PATTERN = re.compile(r"(.+?)_(?:per|by|since|in|on|at|to|from|with|for)_")
_QUANTITY_PATTERN = re.compile(rf"(?!shipping|level)(?:{_MEASUREMENT_PATTERN.pattern})|[^su]s$")
"""A measurement, or a plural such as `logins`."""
_ANY_TIME_PATTERN = _compile_words(
    "at on epoch unix utc ms millis [a-z]*(?:time|date|stamp)[a-z]* [a-z]{3,}ed day start end"
)
_CURRENCY_PATTERN = re.compile(
    r"(?<![^_])(?:[a-z]*currency(?:code)?|ccy|curr?|währung|waehrung|devise|moneda)"
    r"(?:_(?:code|cd|iso|id|name|symbol|alpha|numeric|num|type|value|[0-9]+))*$"
)


def is_measurement_name(name: str) -> bool:
    """
    >>> is_measurement_name("city_pop"), is_measurement_name("amount_type")
    (True, False)
    """
    words = split_words(name.rpartition(".")[2])
    is_class_name = _CLASS_NAME_PATTERN.search(words) and not _COUNT_PATTERN.search(words)
    is_measurement = bool(_MEASUREMENT_PATTERN.search(words)) and not is_class_name
    return is_measurement or is_relative_quantity_name(name)


def is_relative_quantity_name(name: str) -> bool:
    """Whether the last word of `name` is only what a quantity refers to.

    >>> is_relative_quantity_name("days_in_country"), is_relative_quantity_name("ship_to_zip")
    (True, False)
    """
    match = _RELATION_PATTERN.match(split_words(name.rpartition(".")[2]))
    return bool(match and _QUANTITY_PATTERN.search(match[1]))


def is_time_name(name: str) -> bool:
    words = split_words(name)
    patterns = (_EVENT_TIME_PATTERN, _OTHER_TIME_PATTERN, _ANY_TIME_PATTERN)
    return any(pattern.search(words) for pattern in patterns)


def is_category_name(name: str) -> bool:
    """Whether `name`, if it is no measurement's, names a class or a party: `Card Last4`, `shop`."""
    words = split_words(name)
    return bool(_CLASS_NAME_PATTERN.search(words) or _PARTY_NAME_PATTERN.search(words))


def is_amount_name(path: Path) -> bool:
    """Whether `path` names any sum of money, such as a fee or `amount.value`."""
    words = split_words(".".join(path).removesuffix(".sum()"))
    is_money = _MONEY_PATTERN.search(words) or rank_amount_name((words,)) is not None
    return bool(is_money) and not (_COUNT_PATTERN.search(words) or path[-1].endswith(".length()"))


def is_currency_name(path: Path) -> bool:
    return bool(_CURRENCY_PATTERN.search(split_words(".".join(path))))


def parse_entity_name(path: Path) -> EntityName | None:
    """Return the kind of entity that the field at `path` identifies, going by its name alone.

    >>> parse_entity_name(("card", "fingerprint")).kind.name, parse_entity_name(("card", "bin"))
    ('CARD', None)
    """
    words, leaf_words = _split_path(path)
    if _DERIVED_PATTERN.search(leaf_words):
        return None
    # A leading `name` or `id` is a suffix in another word order: `nameOrig`, `id_cliente`.
    if reordered := re.fullmatch(r"(name|id)_(.+)", leaf_words):
        words = f"{words.removesuffix(leaf_words)}{reordered[2]}_{reordered[1]}"
    if not (match := _ENTITY_PATTERN.search(words)):
        is_id = _UNKNOWN_ENTITY_PATTERN.search(leaf_words)
        is_entity = is_id and not _NON_ENTITY_PATTERN.search(leaf_words)
        return EntityName(EntityKind.UNKNOWN, "id") if is_entity else None
    kind = next(kind for kind in _NOUNS_BY_KIND if match[kind.name])
    # A payee has an account, a card and an address too.
    if kind != EntityKind.TERMINAL and _PAYEE_PATTERN.search(words[: match.start()]):
        kind = EntityKind.PAYEE
    return EntityName(kind, match["suffix"].strip("_"))


def rank_amount_name(path: Path) -> int | None:
    """Return 0 for a name such as `amount`, 1 for one such as `total`, and None for any other."""
    words, _ = _split_path(path)
    match = _AMOUNT_PATTERN.search(words)
    if not match or _DERIVED_PATTERN.search(words) or _OTHER_AMOUNT_PATTERN.search(words):
        return None
    if match["amount"]:
        return 0
    return None if _OWNER_PATTERN.search(words) else 1


def rank_time_name(path: Path) -> int | None:
    """Return 0 for a name such as `created`, None for one such as `dob`, and 1 for any other."""
    words, leaf_words = _split_path(path)
    if _OTHER_TIME_PATTERN.search(words):
        return None
    # `customer.created` is the customer's time.
    return 0 if _EVENT_TIME_PATTERN.search(leaf_words) and not _OWNER_PATTERN.search(words) else 1


def _split_path(path: Path) -> tuple[str, str]:
    """Return the words of the whole path and of its last key, which may be a flattened path."""
    name = ".".join(path)
    return split_words(name), split_words(name.rpartition(".")[2])
