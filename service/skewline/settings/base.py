"""The base class of all settings."""

from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict


class Settings(BaseSettings):
    """Reads only constructor arguments; `load_settings` adds the environment and config file."""

    model_config = SettingsConfigDict(
        frozen=True,
        env_prefix="SKEWLINE_",
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)


def get_public_name(field_name: str) -> str:
    """Return the name used in flags and config files: `max-open` for `max_open`, and so on.

    A trailing underscore, which avoids a Python keyword as in `from_`, is removed.
    """
    return field_name.rstrip("_").replace("_", "-")
