"""Refuses an id field that holds card numbers, since ids are published unmasked."""

import re
from collections import deque
from collections.abc import Sequence

from skewline.events.masking import holds_card_numbers, mask_text

_PROBE_COUNT = 8
_WINDOW_SIZE = 16
_LONG_NUMBER_PATTERN = re.compile(r"(?:\d\D{0,3}){12}")


class IdValidator:
    """One long number in ten passes the Luhn check by chance, so one id does not decide."""

    def __init__(self, option: str, id_field: str | None) -> None:
        self._option, self._id_field = option, id_field
        self.error_message: str | None = None
        self.reset()

    def reset(self) -> None:
        self._recent_ids: deque[str] = deque(maxlen=_WINDOW_SIZE)
        self.is_undecided = False
        """True while the latest ids are card numbers, but too few to rule out a coincidence."""

    def check_ids(self, ids: Sequence[str | None] | None) -> None:
        # Events without ids decide nothing, and must not be buffered without limit.
        if not ids or not any(ids):
            self.is_undecided = False
            return
        previous_ids = list(self._recent_ids)
        self._recent_ids.extend(filter(None, ids[-_WINDOW_SIZE:]))
        self.is_undecided = bool(self._recent_ids) and _is_card_number(self._recent_ids[-1])
        for row in range(len(ids) - 1, -1, -max(1, len(ids) // _PROBE_COUNT)):
            if (event_id := ids[row]) and _is_card_number(event_id):
                window = [*previous_ids, *filter(None, ids[max(0, row - _WINDOW_SIZE) : row + 1])]
                if self._is_card_window(window[-_WINDOW_SIZE:]):
                    self.error_message = (
                        f"{self._option} {self._id_field} holds card numbers, and ids are "
                        f"published unmasked. Set {self._option} to a field that identifies the "
                        "payment, such as a transaction id. Without --id, an id is the partition "
                        "and the offset."
                    )
                    return
        # Among long ids that are not card numbers, a valid checksum is expected.
        self.is_undecided = self.is_undecided and all(
            map(_is_card_number, filter(_LONG_NUMBER_PATTERN.search, self._recent_ids))
        )

    def _is_card_window(self, window: list[str]) -> bool:
        long_ids = list(filter(_LONG_NUMBER_PATTERN.search, window))
        card_count = sum(map(_is_card_number, long_ids))
        # The thresholds are strict because every batch is a new chance of a false refusal.
        return card_count == _WINDOW_SIZE or (
            (card_count >= _WINDOW_SIZE - 3 or card_count == len(long_ids))
            and holds_card_numbers(long_ids, self._id_field)
        )


def _is_card_number(event_id: str) -> bool:
    return bool(_LONG_NUMBER_PATTERN.search(event_id)) and mask_text(event_id) != event_id
