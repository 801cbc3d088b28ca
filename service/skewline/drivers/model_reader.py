"""Loads a model registry from the models topic."""

from contextlib import ExitStack, closing

from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.messages.topics import Topics
from skewline.model.model_registry import ModelRegistry
from skewline.step_output import StepOutput


def open_model_reader(
    bus: Bus,
    topics: Topics,
    model_registry: ModelRegistry,
    exit_stack: ExitStack,
    output: StepOutput,
) -> TopicReader:
    """Apply every stored model to `model_registry`, and return a reader of the later ones."""
    reader = exit_stack.enter_context(closing(TopicReader(bus, topics.models)))
    for batch in reader.read_to_end():
        model_registry.apply_records(batch, output)
    return reader


def read_model_registry(bus: Bus, topics: Topics, output: StepOutput) -> ModelRegistry:
    """Return a snapshot of the models topic, with its serving model selected."""
    model_registry = ModelRegistry()
    with ExitStack() as exit_stack:
        open_model_reader(bus, topics, model_registry, exit_stack, output)
    model_registry.select_serving_model(output)
    return model_registry
