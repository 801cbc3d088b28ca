"""Opens a user's file as Parquet or UTF-8 text: it decompresses, decodes and converts it."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl
from isal import igzip
from isal.igzip_lib import IsalError

from skewline.datasets.columns import ColumnSelection
from skewline.datasets.workbook import WORKBOOK_MAGICS, convert_workbook
from skewline.errors import SkewlineError
from skewline.events.parsing import InvalidEventError
from skewline.settings.files import FileSettings

PARQUET_MAGIC = b"PAR1"
ENCODING_REMEDY = "name the file's encoding, as in --encoding windows-1252 or --encoding utf-16"
_BUFFER_BYTES = 2**20
_TAR_MAGIC_OFFSET = 257


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert errors from reading `path` to a SkewlineError that names the path."""
    try:
        yield
    except UnicodeDecodeError:
        raise SkewlineError(f"{path} is not UTF-8 text; {ENCODING_REMEDY}") from None
    except (igzip.BadGzipFile, EOFError, IsalError) as error:
        raise SkewlineError(f"{path} is corrupt or truncated ({error}); copy it again") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise SkewlineError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
    except SkewlineError as error:
        raise SkewlineError(f"{path}: {error}") from None


def describe_remedy(error: Exception) -> str:
    """`error` is that of a single row."""
    is_encoding_error = isinstance(error, InvalidEventError) and error.cause == "not_utf8"
    return f"or {ENCODING_REMEDY}" if is_encoding_error else "correct or remove it"


@contextmanager
def open_content(
    path: Path, columns: ColumnSelection | None = None, settings: FileSettings | None = None
) -> Iterator[tuple[Any, Any]]:
    """Yield a buffered stream of the content, and the file that this stream reads.

    `columns` select the sheet of a workbook, which becomes tab-separated text.
    """
    settings = settings or FileSettings()
    with ExitStack() as exit_stack:
        file: Any = exit_stack.enter_context(path.open("rb", _BUFFER_BYTES))
        stream = file
        if file.peek(2).startswith(b"\x1f\x8b"):
            stream = exit_stack.enter_context(igzip.open(file))
        head = stream.peek(4096)
        if head.startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_OFFSET):
            raise SkewlineError("the file is a tar archive; unpack it")
        is_workbook = head.startswith(WORKBOOK_MAGICS)
        if is_workbook or (settings.encoding and not head.startswith(PARQUET_MAGIC)):
            file = exit_stack.enter_context(tempfile.TemporaryFile(buffering=_BUFFER_BYTES))
            if is_workbook:
                convert_workbook(stream.read(), settings.sheet, columns, file)
            else:
                _transcode_text(stream, settings.encoding, file)
            file.seek(0)
            stream = file
        yield stream, file


def _transcode_text(stream: IO[bytes], encoding: str | None, output_file: IO[bytes]) -> None:
    with io.TextIOWrapper(stream, encoding, newline="") as text_stream:
        try:
            while text := text_stream.read(_BUFFER_BYTES):
                output_file.write(text.encode())
        except UnicodeError:
            raise SkewlineError(f"the text is not {encoding}; correct --encoding") from None


@contextmanager
def spool_stream(stream: IO[bytes]) -> Iterator[Path]:
    """Yield the path of a temporary copy of `stream`."""
    with tempfile.NamedTemporaryFile(prefix="skewline-") as file:
        shutil.copyfileobj(stream, file)
        file.flush()
        yield Path(file.name)


def is_pipe(path: Path) -> bool:
    return not path.is_file() and not path.is_dir()


@contextmanager
def spool_content(path: Path, columns: ColumnSelection, settings: FileSettings) -> Iterator[Path]:
    """Yield a path that has the content of `path`, can be reread, and needs no `settings`."""
    with ExitStack() as exit_stack:
        content_path = path
        if not path.is_dir():
            with translate_read_errors(path), open_content(path, columns, settings) as content:
                stream, file = content
                if is_pipe(path) or file.name != str(path):
                    content_path = exit_stack.enter_context(spool_stream(stream))
        yield content_path
