"""Reads a model file."""

from pathlib import Path

from skewline.errors import SkewlineError
from skewline.messages.model_file import MAX_MODEL_FILE_BYTES
from skewline.messages.stored import UnreadableRecordError
from skewline.model.model_export import LoadedModel, load_exported_model


def read_model_file(path: Path) -> LoadedModel:
    with path.open("rb") as file:
        data = file.read(MAX_MODEL_FILE_BYTES + 1)
    try:
        return load_exported_model(data)
    except UnreadableRecordError as error:
        raise SkewlineError(f"{path} is not a usable model file: {error}") from None
