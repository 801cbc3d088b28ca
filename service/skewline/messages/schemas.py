"""JSON Schemas of the contracts."""

from typing import Any

from pydantic import BaseModel

from skewline.messages.candidates import CandidateBatch
from skewline.messages.erasure import ErasureRecord, ErasureRequest
from skewline.messages.models import ModelRecord
from skewline.messages.offsets import ScorerOffsets
from skewline.messages.public import Label, Query, Score
from skewline.messages.state import Case, SampledEvent, TrainerCheckpoint

CONTRACTS: dict[str, type[BaseModel]] = {
    "score": Score,
    "query": Query,
    "label": Label,
    "erasure-request": ErasureRequest,
    "candidates": CandidateBatch,
    "model": ModelRecord,
    "offsets": ScorerOffsets,
    "state-case": Case,
    "state-sample": SampledEvent,
    "state-erasure": ErasureRecord,
    "state-progress": TrainerCheckpoint,
}


def build_message_schemas() -> dict[str, dict[str, Any]]:
    return {name: contract.model_json_schema() for name, contract in CONTRACTS.items()}
