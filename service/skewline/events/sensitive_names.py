"""Recognizes the names of fields that hold secrets or card numbers."""

import re

from skewline.names import Path, normalize_path

_MAX_NAME_LENGTH = 96

SECRET_HINT_PATTERN = re.compile(
    r"cv|csc|cid|cav|pin|pas|pw|tra?c?k|sec|verif|valid|mag|code|swipe|wort|woord|senha|contrase"
    r"|token|key"
)
"""Every secret name contains a match, in lower case."""

_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD_PATTERN = re.compile(r"[^\W\d_]+|\d+")
_QUALIFIER = r"(?:card|cc|atm|user|customer|new|old|current|online|offline|enc|encrypted|clear|raw)"
_SECRET_PATTERN = re.compile(
    rf"(?:(?:^|_){_QUALIFIER}?(?:i?cvv|cvc|cvn|cvd|ccv|csc|cav_?2|cv_?2|[mti]?pin|pwd?|pswd)"
    r"|(?:^|_)(?:card|cc|amex)_?(?:cid|code$|tracks?$)|(?:^|_)(?:cavv|c_v_[vc]|secret)"
    r"|(?:^|_)(?:cv_?(?:number|num|code)|swipe_?data|senha|contrase[nñ]a)"
    r"|kennwort|wachtwoord|mot_?de_?passe"
    # A bare `token` or a `card_token` identifies a payment method, so it is no credential.
    r"|(?:^|_)(?:(?:api|access|refresh|auth|oauth|bearer|id)_?token|(?:api|secret|private)_?key"
    r"|secret_?access_?key)"
    r"|^pass|(?:user|db|login|admin)_?pass"
    r"|cvv|cvc|pass_?(?:words?|wd|wrd|wort|phrase|code)"
    r"|security_?(?:code|number)|card_?sec_?code|verification_?(?:value|code)"
    r"|card_?(?:verification|validation)_?(?:code|value|number|num|no)|card_?identification_?code"
    rf"|(?:^|_){_QUALIFIER}?(?:track|trk)_?(?:[123]|one|two|three|i{{1,3}}|data)"
    r"|mag(?:netic)?_?stripe?(?:_?track)?_?data|^mag(?:netic)?_?stripe?)"
    r"(?:_?(?:\d|code|number|num|no|value|val|data|block|offset|hash|hex|raw|text|plain|clear"
    r"|enc|encrypted|equivalent|equiv|confirm|confirmation|repeat|again|new|old|input"
    r"|digits|str|string|eq|md_5|sha(?:_\d+)?|blk|s|b_64|base_64|discretionary))*$"
)
# These names describe a secret without holding it: `has_cvv`, `chip_and_pin`.
_PREDICATE_PATTERN = re.compile(
    r"^(?:has|is|was|uses?|used|no|requires?|needs?|forgot|num|count|n)_"
    r"|^(?:wrong|bad|invalid|incorrect|failed|match|result)_"
    r"|(?:^|_)(?:since|without|chip_and|chip_n)_"
)
_OUTCOME_PATTERN = re.compile(
    r"(?:^|_)(?:result|response|status|check|checked|match|matched|verified|present|provided"
    r"|indicator|attempts|count|length|changed|age)(?:_(?:code|at|days))?$"
)
# A credential is too long to be recovered from its digest, unlike a PIN.
_IDENTIFIER_PATTERN = re.compile(
    r"(?:api_?key|token)_(?:hash|md_5|sha(?:_\d+)?)$|(?:card|device)_id_token$"
)
# In India, a PIN code is a postal code.
_POSTAL_CODE_PATTERN = re.compile(
    r"(?:address|addr|shipping|billing|delivery|postal|zip|merchant)_?pin_?code$"
)
_CARD_NAME_PATTERN = re.compile(
    r"(?:^|_)(?:[df]?pan|ccn|primary_?account_?(?:number|num|no)"
    r"|(?:cc|(?:credit|debit|payment|bank)?_?card)(?:_?(?:numbers?|num|nbr|nr|no|pan))?)"
    r"(?:_(?:\d|value|string|long|s|n|number_long))?$"
)


def split_words(name: str) -> str:
    """
    >>> split_words("card.Track2Data")
    'card_track_2_data'
    """
    spaced_name = _WORD_BOUNDARY_PATTERN.sub(" ", name[-_MAX_NAME_LENGTH:])
    return "_".join(_WORD_PATTERN.findall(normalize_path((spaced_name,))))


def _is_secret_name(parent_name: str, name: str) -> bool:
    words = split_words(name)
    qualified_words = f"{split_words(parent_name)}_{words}"
    if (
        _PREDICATE_PATTERN.search(words)
        or _IDENTIFIER_PATTERN.search(words)
        or _POSTAL_CODE_PATTERN.search(qualified_words)
    ):
        return False
    match = _SECRET_PATTERN.search(qualified_words)
    return bool(
        _SECRET_PATTERN.search(words)
        or (match and not _PREDICATE_PATTERN.search(qualified_words))
        # Unusual capitals, as in `cVv`, are no word boundaries.
        or _SECRET_PATTERN.search(split_words(name.lower()))
    )


def is_secret_field(path: Path) -> bool:
    """Return True for a security code, PIN, password, API credential or track data, at any depth.

    >>> is_secret_field(("card", "CVV2")), is_secret_field(("card", "cvv", "result"))
    (True, False)
    """
    dotted_name = ".".join(path)
    if not SECRET_HINT_PATTERN.search(dotted_name.lower()):
        return False
    names = dotted_name.split(".")
    return not _OUTCOME_PATTERN.search(split_words(names[-1])) and any(
        _is_secret_name(parent_name, name)
        for parent_name, name in zip(["", *names], names, strict=False)
        if SECRET_HINT_PATTERN.search(f"{parent_name[-16:]}.{name}".lower())
    )


def is_card_field(path: Path) -> bool:
    """
    >>> is_card_field(("card", "number")), is_card_field(("card", "id"))
    (True, False)
    """
    return bool(_CARD_NAME_PATTERN.search(split_words(".".join(path[-3:]))))
