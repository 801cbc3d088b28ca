"""Logs the flags that would enable entity aggregates."""

from skewline.features.flag_suggestions import suggest_flags
from skewline.messages.layout import Layout
from skewline.names import Path
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput
from skewline.trainer.state.uniform_sample import UniformSampleBuffer


class FlagSuggester:
    def __init__(self, settings: LearningSettings) -> None:
        self._settings = settings
        self._examined_paths: set[Path] = set()
        self._examined_sampled_count = 0
        self._logged_flags: str | None = None

    def log_if_changed(
        self, layout: Layout, uniform_sample: UniformSampleBuffer, output: StepOutput
    ) -> None:
        """It runs on the polling thread, so it reads the sample only when that may have changed."""
        paths = {field.path for field in layout.fields}
        has_sample_doubled = layout.sampled_count >= 2 * self._examined_sampled_count
        if self._settings.entity or (paths == self._examined_paths and not has_sample_doubled):
            return
        self._examined_paths, self._examined_sampled_count = paths, layout.sampled_count
        events = [sampled_event.event.json for sampled_event in uniform_sample.list_events()]
        suggestion = suggest_flags(events, self._settings)
        if suggestion and suggestion.flags != self._logged_flags:
            self._logged_flags = suggestion.flags
            sentences = (
                "No --entity is set, so events are scored without their history.",
                suggestion.describe_hash_key(),
                f"These flags fit the events: {suggestion.flags}",
            )
            output.log_info(" ".join(filter(None, sentences)))
