"""Keyed 64-bit hashes of entities.

The hash is the encrypted CBC-MAC of ISO/IEC 9797-1 (algorithm 2, zero padding) with AES, because
one library call then processes a block of every value in a batch. Stored hashes depend on it.
"""

import math
from collections.abc import Callable, Sequence
from hashlib import blake2s
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from skewline.features.values import Scalar
from skewline.messages.aggregates import HashArray
from skewline.messages.public import normalize_id
from skewline.messages.stored_event import SECRET_KEY_BIT
from skewline.names import normalize_name

_PUBLIC_KEY = b"skewline"
_PRESENCE_BIT = 2
"""Set in every hash, so that 0 can mean no entity."""
_PLACEHOLDERS = ("", "-", "null", "none", "nil", "nan", "na", "n/a", "unknown", "undefined")
_BLOCK_BYTES = 16
_MAX_VALUE_BYTES = 64
"""A longer value is replaced by its digest, since each value is padded to the batch's longest."""
_MASKS_BY_LENGTH = (255 * np.tri(_MAX_VALUE_BYTES + 1, _MAX_VALUE_BYTES, -1, np.uint8)).view("<u8")
_PAIR_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)


class EntityHasher:
    def __init__(self, field_name: str, secret_key: bytes | None) -> None:
        master_key = blake2s(secret_key or _PUBLIC_KEY).digest()
        field_key = blake2s(normalize_name(field_name).encode(), key=master_key).digest()
        self.field_id = blake2s(field_key, digest_size=6).hexdigest()
        """It changes with the name and with the key, and reveals neither."""
        self._encrypt_block, self._encrypt_state = (
            Cipher(algorithms.AES(key), modes.ECB()).encryptor().update
            for key in (field_key[:16], field_key[16:])
        )
        self._flag_bits = _PRESENCE_BIT | SECRET_KEY_BIT * bool(secret_key)
        spellings = [spell(text) for text in _PLACEHOLDERS for spell in (str, str.upper, str.title)]
        self._placeholder_hashes = np.sort(self.hash_texts([*spellings, "NaN"]))

    def hash_values(self, values: Sequence[Scalar]) -> HashArray:
        """Return 0 for a missing value. 7, 7.0 and "7" have the same hash."""
        try:
            texts = list(map(str.strip, values))  # type: ignore[arg-type]
        except TypeError:
            texts = [v.strip() if type(v) is str else _format_scalar(v) for v in values]
        hashes = self.hash_texts(texts)
        indices = self._placeholder_hashes.searchsorted(hashes)
        return hashes * (self._placeholder_hashes.take(indices, mode="clip") != hashes)

    def hash_texts(self, texts: Sequence[str]) -> HashArray:
        blocks, lengths = _pad_short_texts(texts) or _pad_any_texts(texts)
        states = _apply_cipher(self._encrypt_block, blocks[:, 0])
        for index in range(1, blocks.shape[1]):
            next_states = _apply_cipher(self._encrypt_block, states ^ blocks[:, index])
            states = np.where(lengths[:, None] > index * _BLOCK_BYTES, next_states, states)
        macs = _apply_cipher(self._encrypt_state, states)[:, 0]
        return (macs & ~np.uint64(_PRESENCE_BIT | SECRET_KEY_BIT)) | np.uint64(self._flag_bits)


def _apply_cipher(encrypt: Callable[[bytes], bytes], blocks: HashArray) -> HashArray:
    return np.frombuffer(encrypt(blocks.tobytes()), "<u8").reshape(-1, 2)


def _pad_any_texts(texts: Sequence[str]) -> tuple[HashArray, NDArray[np.intp]]:
    """Return the zero-padded blocks of each text, and its length in bytes."""
    values = [
        blake2s(value).digest() if len(value) > _MAX_VALUE_BYTES else value
        for value in map(str.encode, texts)
    ]
    padded_values = np.array(values, f"S{_MAX_VALUE_BYTES}")
    blocks = padded_values.view("<u8").reshape(-1, _MAX_VALUE_BYTES // _BLOCK_BYTES, 2)
    return blocks, np.strings.str_len(padded_values)


def _pad_short_texts(texts: Sequence[str]) -> tuple[HashArray, NDArray[np.intp]] | None:
    """The same from one string, with no object per text. None if a text is long or has a NUL."""
    data = "\0".join(texts).encode() + bytes(_MAX_VALUE_BYTES + 1)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-_MAX_VALUE_BYTES] == 0)
    starts = np.append(0, ends[:-1] + 1)
    lengths = ends - starts
    if len(ends) != len(texts) or (max_length := int(lengths.max())) > _MAX_VALUE_BYTES:
        return None
    width = max(1, math.ceil(max_length / _BLOCK_BYTES)) * _BLOCK_BYTES
    windows: Any = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
    words = windows[starts].view("<u8").reshape(len(texts), -1)
    words &= _MASKS_BY_LENGTH[:, : width // 8].take(lengths, axis=0)
    return words.reshape(len(texts), -1, 2), lengths


def _format_scalar(value: Scalar) -> str:
    if value is None:
        return ""
    return str(value) if type(value) is int else normalize_id(value) or ""


def hash_pairs(first_hashes: HashArray, second_hashes: HashArray) -> HashArray:
    """Return 0 where either entity is missing."""
    pair_hashes = (first_hashes * _PAIR_MULTIPLIER + second_hashes) | _PRESENCE_BIT
    return pair_hashes * ((first_hashes != 0) & (second_hashes != 0))
