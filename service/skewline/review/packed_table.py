"""A hash table without an object per item, which would take several times the memory."""

from collections import defaultdict

_BUCKET_COUNT = 4096


class PackedTable:
    """Maps a uniformly distributed key of `key_size` bytes to a value of a fixed size."""

    def __init__(self, key_size: int, item_size: int) -> None:
        """An item is a key followed by its value."""
        self._key_size, self._item_size = key_size, item_size
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def get(self, key: bytes) -> bytes:
        """Return an empty value for a missing key."""
        bucket, start = self._find_item(key)
        return bytes(bucket[start + self._key_size : start + self._item_size])

    def put(self, key: bytes, value: bytes | None) -> None:
        """A `value` of None removes the key."""
        bucket, start = self._find_item(key)
        bucket[start : start + self._item_size] = b"" if value is None else key + value

    def join_items(self) -> bytes:
        return b"".join(self._buckets.values())

    def _find_item(self, key: bytes) -> tuple[bytearray, int]:
        """The index of a missing key is the bucket's length."""
        bucket = self._buckets[int.from_bytes(key) % _BUCKET_COUNT]
        start = bucket.find(key)
        while start > 0 and start % self._item_size:
            start = bucket.find(key, start + 1)
        return bucket, len(bucket) if start < 0 else start
