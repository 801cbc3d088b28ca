"""Applies the service's rules to its existing topics, and validates the creation of the others."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from skewline.admin.check.acls import list_roles
from skewline.admin.check.finding import Finding, format_count
from skewline.bus.errors import AuthorizationError, TopicRejectedError
from skewline.bus.port import Bus
from skewline.bus.provision import (
    format_topic_commands,
    get_new_partition_count,
    validate_topic_creation,
)
from skewline.bus.role_topics import build_topic_configs, get_topic_operations
from skewline.bus.topic_checks import check_compaction_lag, find_topic_problems
from skewline.messages.topics import Topics
from skewline.settings.commands import RunSettings

type _Configs = Mapping[str, Mapping[str, str]]


def check_topics(bus: Bus, settings: RunSettings) -> Iterator[Finding]:
    configs = {
        kind: config
        for kind, config in build_topic_configs(settings).items()
        if any(kind in get_topic_operations(settings, role) for role in list_roles(settings))
    }
    missing_configs, denied_topics, valid_count = {}, [], 0
    for kind, config in configs.items():
        topic = Topics(settings.name).get_topic_name(kind)
        try:
            if not bus.get_partition_count(topic):
                missing_configs[kind] = config
                continue
            problems = find_topic_problems(bus, settings.name, kind, config)
        except AuthorizationError:
            denied_topics.append(topic)
            continue
        valid_count += not problems
        for problem in problems:
            yield Finding("error" if problem.is_fatal else "warning", problem.message)
    if valid_count:
        yield Finding("ok", f"{format_count(valid_count, 'topic')} with the expected settings")
    if denied_topics:
        names = ", ".join(denied_topics)
        yield Finding("error", f"the ACLs do not allow reading the settings of {names}")
    if missing_configs:
        yield from _check_creation(bus, settings, missing_configs)


def _check_creation(bus: Bus, settings: RunSettings, configs: _Configs) -> Iterator[Finding]:
    score_partition_count = 1
    # Only the scorer's user can describe the events topic.
    with suppress(AuthorizationError):
        score_partition_count = bus.get_partition_count(settings.events) or 1
    format_commands = partial(
        format_topic_commands, bus, settings.name, configs, score_partition_count
    )
    for kind, config in configs.items():
        topic = Topics(settings.name).get_topic_name(kind)
        partition_count = get_new_partition_count(kind, score_partition_count)
        try:
            accepted_config = validate_topic_creation(bus, topic, partition_count, config)
        except TopicRejectedError as error:
            error.commands = format_commands()
            yield Finding("error", str(error))
            return
        except AuthorizationError:
            yield Finding(
                "error",
                f"{topic} does not exist, and this user may not create it; grant Create on the "
                f"missing topics, or create them:\n{format_commands()}",
            )
            return
        for problem in check_compaction_lag(topic, kind, accepted_config):
            yield Finding("warning", f"once it is created: {problem.message}")
    yield Finding("ok", f"{format_count(len(configs), 'missing topic')} can be created")
