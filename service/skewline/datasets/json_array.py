"""Streams the objects of a JSON array, or of indented JSON, as lines."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO

from skewline.errors import SkewlineError

MAX_ELEMENT_CHARACTERS = 2**24
_READ_CHARACTERS = 2**20
_START_PATTERN = re.compile(rb"\[\s*[{\]]|\{[ \t]*\r?\n\s*\"")
_DELIMITER_PATTERN = re.compile(r"[\s,\[\]]*")
_LINE_BREAK_PATTERN = re.compile(r"\n\s*")

# Numbers are not converted: only the extent of each element is needed.
_scan_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


def is_json_array(head: bytes) -> bool:
    return bool(_START_PATTERN.match(head))


def iter_elements(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the number of the line where each element starts, and its text as one line."""
    text, position, line_number, depth = "", 0, 1, 0
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text_stream:
        is_at_end = False
        while True:
            delimiters = _DELIMITER_PATTERN.match(text, position)[0]  # type: ignore[index]
            position += len(delimiters)
            line_number += delimiters.count("\n")
            depth += delimiters.count("[") - delimiters.count("]")
            if is_at_end and position == len(text):
                break
            try:
                _, end = _scan_value(text, position)
            except RecursionError:
                raise SkewlineError(f"line {line_number} is nested too deeply") from None
            except json.JSONDecodeError as error:
                # The element may continue after the buffered text.
                if is_at_end or len(text) - position > MAX_ELEMENT_CHARACTERS:
                    error_line = line_number + text.count("\n", position, error.pos)
                    raise SkewlineError(
                        f"line {error_line} is not valid JSON ({error.msg}), or its object exceeds "
                        f"{MAX_ELEMENT_CHARACTERS >> 20} MiB; correct it"
                    ) from None
                next_text = text_stream.read(_READ_CHARACTERS)
                text, position, is_at_end = text[position:] + next_text, 0, not next_text
                continue
            element, position = text[position:end], end
            yield line_number, _LINE_BREAK_PATTERN.sub("", element).encode()
            line_number += element.count("\n")
    if depth:
        raise SkewlineError("the JSON array is not closed, so the file is truncated; copy it again")
