from hashlib import blake2s

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from skewline.aggregates.hashing import EntityHasher

KEY = b"0123456789abcdef"
TEXTS = ["a", "é" * 8, "a" * 17, "a" * 64, "a" * 65, "a" * 100_000]


def compute_mac(text):
    field_key, data = blake2s(b"card", key=blake2s(KEY).digest()).digest(), text.encode()
    data = blake2s(data).digest() if len(data) > 64 else data
    cbc = Cipher(algorithms.AES(field_key[:16]), modes.CBC(bytes(16))).encryptor()
    state = cbc.update(data + bytes(-len(data) % 16))[-16:]
    mac = Cipher(algorithms.AES(field_key[16:]), modes.ECB()).encryptor().update(state)
    return int.from_bytes(mac[:8], "little") | 3


@pytest.mark.parametrize("texts", [TEXTS, *([text] for text in TEXTS), []], ids=len)
def test_hash_is_the_encrypted_cbc_mac_whatever_else_the_batch_holds(texts):
    assert EntityHasher("card", KEY).hash_values(texts).tolist() == list(map(compute_mac, texts))


def test_hash_depends_on_the_field_and_the_key():
    hashers = [EntityHasher("card", KEY), EntityHasher("shop", KEY), EntityHasher("card", None)]
    assert len({int(hasher.hash_values(["a"])[0]) >> 2 for hasher in hashers}) == 3
    assert len({hasher.field_id for hasher in hashers}) == 3


@pytest.mark.parametrize("other_value", ["a\0b", "x" * 65, "y" * 40, None])
def test_hash_does_not_depend_on_the_other_values_of_the_batch(other_value):
    hasher, values = EntityHasher("card", None), ["a", " b ", "é" * 8, "c" * 17, "d" * 64]
    expected = [hasher.hash_values([value])[0] for value in values]
    assert hasher.hash_values([*values, other_value])[:-1].tolist() == expected
