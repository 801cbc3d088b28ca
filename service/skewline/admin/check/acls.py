"""Compares the ACLs that the roles need with those that the broker grants."""

from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from skewline.admin.check.finding import Finding, format_count
from skewline.bus.connect import resolve_client_name
from skewline.bus.kafka_python.acl_reader import AclReader
from skewline.bus.port import Bus, BusError
from skewline.bus.role_topics import ARCHIVE_KINDS, ROLES, get_topic_operations
from skewline.errors import SkewlineError
from skewline.messages.topics import Topics
from skewline.settings.commands import RunSettings


class Resource(NamedTuple):
    type: Literal["topic", "group", "transactional id"]
    name: str
    """A trailing `*` marks a prefix."""


type Acls = dict[Resource, set[str]]


def list_roles(settings: RunSettings) -> tuple[str, ...]:
    return ROLES if settings.role == "all" else (settings.role,)


def build_required_acls(settings: RunSettings) -> Acls:
    name, roles = settings.name, list_roles(settings)
    acls: Acls = {}
    for role in roles:
        for kind, operations in get_topic_operations(settings, role).items():
            topic = Resource("topic", Topics(name).get_topic_name(kind))
            acls.setdefault(topic, {"DescribeConfigs"}).update(operations)
    if "scorer" in roles:
        acls[Resource("topic", settings.events)] = {"Read"}
        acls[Resource("group", f"{name}.scorer")] = {"Read"}
        acls[Resource("transactional id", f"{name}.scorer.*")] = {"Write"}
    if "trainer" in roles:
        acls[Resource("group", f"{name}.trainer")] = {"Read"}
        acls[Resource("transactional id", f"{name}.trainer")] = {"Write"}
    if resolve_client_name(settings) == "confluent":
        acls[Resource("group", f"{name}.reader")] = {"Describe"}
    return acls


def build_optional_acls(settings: RunSettings) -> Acls:
    """Those of the review page's lookup. With every role, the trainer's include them."""
    kinds = ["state", *(ARCHIVE_KINDS if settings.uses_archive else ())]
    topics = map(Topics(settings.name).get_topic_name, kinds if settings.role == "review" else ())
    return {Resource("topic", topic): {"Read"} for topic in topics}


def check_acls(_: Bus, settings: RunSettings) -> Iterator[Finding]:
    required_acls, optional_acls = build_required_acls(settings), build_optional_acls(settings)
    acls = required_acls | optional_acls
    try:
        denied_operations = _request_denied_operations(settings, acls)
    except (BusError, SkewlineError) as error:
        yield Finding("warning", f"not checked, because kafka-python could not ask: {error}")
        return
    if unknown_names := [item.name for item in acls if denied_operations[item] is None]:
        names = ", ".join(unknown_names)
        yield Finding("warning", f"the cluster does not report what is allowed on {names}")
    for resource, operations in denied_operations.items():
        if operations:
            is_optional = resource in optional_acls
            message = _describe_missing_acl(settings, resource, operations, is_optional)
            yield Finding("warning" if is_optional else "error", message)
    if not unknown_names and not any(denied_operations.values()):
        roles = ", ".join(list_roles(settings))
        yield Finding("ok", f"{format_count(len(acls), 'resource')} allow what is needed: {roles}")


def _request_denied_operations(
    settings: RunSettings, acls: Acls
) -> dict[Resource, set[str] | None]:
    """A resource has None if the cluster does not report its operations."""
    if resolve_client_name(settings) == "confluent":
        settings = settings.omit_client_options()
    denied_operations: dict[Resource, set[str] | None] = {}
    with closing(AclReader(settings)) as reader:
        for resource, operations in acls.items():
            name = resource.name.replace("*", "check")
            if resource.type == "topic":
                allowed = reader.get_topic_operations(name)
            else:
                allowed = {
                    operation
                    for operation in operations
                    if reader.is_allowed(resource.type, name, operation)
                }
            denied_operations[resource] = None if allowed is None else operations - allowed
    return denied_operations


def _describe_missing_acl(
    settings: RunSettings, resource: Resource, operations: set[str], is_optional: bool
) -> str:
    message = f"grant {', '.join(sorted(operations))} on the {resource.type} {resource.name}"
    if is_optional:
        message += ", for the review page's lookup"
    if settings.sasl_mechanism == "aws-msk-iam":
        return f"{message} in the role's IAM policy; see docs/hosted-kafka.md"
    # A token or a certificate determines its principal by the broker's own rules.
    is_username_principal = settings.sasl_username and settings.sasl_mechanism != "oauthbearer"
    options = [
        f"--allow-principal User:{settings.sasl_username if is_username_principal else 'NAME'}",
        *(f"--operation {operation}" for operation in sorted(operations)),
        f"--{resource.type.replace(' ', '-')} {resource.name.removesuffix('*')}",
        *(["--resource-pattern-type prefixed"] if resource.name.endswith("*") else []),
    ]
    return f"{message}:\nkafka-acls.sh --bootstrap-server HOST:PORT --add {' '.join(options)}"
