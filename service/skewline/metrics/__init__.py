"""The definitions of all Prometheus metrics."""

from skewline.metrics.buffer import MetricsBuffer as MetricsBuffer
from skewline.metrics.registry import METRIC_DEFINITIONS as METRIC_DEFINITIONS
from skewline.metrics.registry import Metric as Metric
from skewline.metrics.registry import define_metric

_DURATION_BUCKETS_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 600)

EVENTS_SCORED = define_metric(
    "events_scored_total", "scorer", "Events whose score was committed to Kafka."
)
EVENTS_SKIPPED = define_metric(
    "events_skipped_total",
    "scorer",
    "Valid records that were skipped on purpose, such as tombstones and chargebacks.",
    "reason where not_insert tombstone chargeback",
)
EVENTS_FLAGGED = define_metric(
    "events_flagged_total", "scorer", "Events scored with `flagged` set to true."
)
EXPECTED_FLAGS = define_metric(
    "expected_flags_total",
    "scorer",
    "The number of flags to expect, from the tiers' shares or from the model's own flag rate.",
)
FLAGS_WITHHELD = define_metric(
    "flags_withheld_total",
    "scorer",
    "Events above the threshold that were not flagged, because the flag rate was at its limit.",
)
DECISIONS = define_metric(
    "decisions_total", "scorer", "Events scored with each `decision`.", "tier"
)
TIER_SHARE = define_metric(
    "tier_share_ratio",
    "scorer",
    "The fraction of events that should get each `decision`. More severe tiers are excluded.",
    "tier",
)
EVENTS_WITHOUT_ID = define_metric(
    "events_without_id_total", "scorer", "Events with a missing or invalid id field."
)
SCORES = define_metric(
    "score",
    "scorer",
    "Distribution of event scores.",
    buckets=(0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99),
)
EVENT_LATENCY = define_metric(
    "event_latency_seconds",
    "scorer",
    "Time from the timestamp of a batch's first event to its commit.",
    buckets=_DURATION_BUCKETS_SECONDS,
)
SCORE_REQUESTS = define_metric(
    "score_requests_total", "scorer", "Requests to POST /score, by HTTP status.", "status"
)
SCORE_REQUEST_SECONDS = define_metric(
    "score_request_seconds",
    "scorer",
    "Time from a POST /score request's headers to its response.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 1),
)
CONSUMER_LAG = define_metric(
    "consumer_lag_events", "scorer", "Consumer lag of this scorer on the events topic, in offsets."
)
CANDIDATES = define_metric(
    "candidates_total", "scorer", "Events published to the candidates topic."
)
WRONG_TYPE_VALUES = define_metric(
    "wrong_type_values_total", "scorer", "Values of the wrong type, treated as missing.", "field"
)
BROKEN_FIELD = define_metric(
    "field_broken",
    "scorer",
    "1 for a feature whose missing rate, type or scale has changed.",
    "field",
)
UNMATCHED_FIELD = define_metric(
    "field_unmatched",
    "scorer",
    "1 for a field that the settings name but no event contains.",
    "field",
)
LAYOUT_MISMATCH = define_metric(
    "layout_mismatch",
    "scorer",
    "1 while the events' fields differ from those that the serving model expects.",
)
AGGREGATE_ROWS = define_metric(
    "aggregate_rows", "scorer", "Entities and entity pairs that this scorer keeps aggregates for."
)
AGGREGATE_ROWS_RATIO = define_metric(
    "aggregate_rows_ratio", "scorer", "The fraction of `max-aggregate-rows` that is in use."
)
AGGREGATE_EVICTIONS = define_metric(
    "aggregate_evictions_total",
    "scorer",
    "Aggregate rows evicted, because of `max-aggregate-rows` or after 90 days without an event.",
    "cause capacity idle",
)
AGGREGATE_VALUES_MISSING = define_metric(
    "aggregate_values_missing_total",
    "scorer",
    "Events whose `amount` or `time` field is missing, invalid or implausible.",
    "field",
)
ENTITY_VALUES_MISSING = define_metric(
    "entity_values_missing_total", "scorer", "Events without a usable `entity` field.", "field"
)
CHANGELOG_EVENTS = define_metric(
    "changelog_events_total", "scorer", "Events from the changelog topic added to the aggregates."
)
CHANGELOG_LAG = define_metric(
    "changelog_lag_seconds",
    "scorer",
    "How long this scorer's aggregates have been behind the changelog topic.",
)
CHANGELOG_GAPS = define_metric(
    "changelog_gaps_total",
    "scorer",
    "Times that the aggregates lost events because changelog or snapshot records were deleted.",
)
SNAPSHOT_TIMESTAMP = define_metric(
    "snapshot_timestamp_seconds",
    "scorer",
    "Unix time of the latest snapshot of the aggregates that this scorer knows of.",
)
DEAD_LETTERS = define_metric(
    "dead_letters_total",
    "both",
    "Events and labels written to the dead-letter topic.",
    "cause empty not_utf8 not_json not_object too_deep too_large bad_label unknown_id store_full "
    "unknown_schema undecodable",
)
OFFSETS_SKIPPED = define_metric(
    "offsets_skipped_total", "both", "Offsets deleted by retention before they were consumed."
)
UNREADABLE_RECORDS = define_metric(
    "unreadable_records_total",
    "both",
    "Records skipped in internal topics: corrupt, unrecognized or in a newer format.",
    "topic candidates models state changelog snapshots archive archive-index",
)
SESSION_RESTARTS = define_metric(
    "session_restarts_total", "both", "Times that a role reconnected after a Kafka error."
)
BROKER_UP = define_metric("broker_up", "both", "1 while Kafka is reachable, otherwise 0.")
MODEL_VERSION = define_metric("model_version", "both", "Version of this process's serving model.")
MODEL_CREATED_TIMESTAMP = define_metric(
    "model_created_timestamp_seconds", "both", "Unix time at which the serving model was fitted."
)
STAGE = define_metric(
    "stage",
    "both",
    "1 for the current stage: `waiting` for a model, `exploring`, or `trained` on labels.",
    "stage waiting exploring trained",
)
TRAINER_IS_LEADER = define_metric("trainer_leading", "trainer", "1 on the active trainer.")
QUERIES = define_metric(
    "queries_total", "trainer", "Queries published.", "reason uncertain risky novel random flagged"
)
QUEUE_OVERFLOW = define_metric(
    "queue_overflow_total",
    "trainer",
    "Events of a `queue-tier` that got no query, because the queue was full or they were too big.",
)
OPEN_QUERIES = define_metric(
    "open_queries", "trainer", "Queries that are neither answered nor expired."
)
QUERIES_EXPIRED = define_metric(
    "queries_expired_total", "trainer", "Queries that expired without a label."
)
BUDGET_GRANTED = define_metric(
    "budget_granted_total",
    "trainer",
    "Queries that the budget has allowed, whether they were published or not.",
)
ANSWER_SECONDS = define_metric(
    "answer_seconds",
    "trainer",
    "Time from a query to its first label.",
    buckets=(1, 10, 60, 300, 900, 3600, 14_400, 43_200, 86_400),
)
LABELS_RECEIVED = define_metric(
    "labels_received_total",
    "trainer",
    "Label messages received, by outcome.",
    "outcome answered late unasked waiting repeated confirmed corrected superseded retracted "
    "forgotten inconclusive",
)
FINAL_LABELS = define_metric(
    "final_labels",
    "trainer",
    "Stored final labels, by whether their event is found, still being searched for, or unknown.",
    "state joined pending unknown",
)
REVIEWED_FINAL_LABELS = define_metric(
    "reviewed_final_labels",
    "trainer",
    "Stored final labels that replaced a non-final one, by whether they agreed with it.",
    "outcome confirmed overturned",
)
CHARGEBACK_RECALL = define_metric(
    "chargeback_recall_ratio",
    "trainer",
    "The fraction of chargebacks whose payment was flagged. `week` is the payment's Monday.",
    "week",
)
CHARGEBACK_RECALL_LOW = define_metric(
    "chargeback_recall_low_ratio", "trainer", "The lower 95% bound of chargeback recall.", "week"
)
CHARGEBACK_RECALL_HIGH = define_metric(
    "chargeback_recall_high_ratio", "trainer", "The upper 95% bound of chargeback recall.", "week"
)
LABELS = define_metric(
    "labels", "trainer", "Stored labels that are joined to an event.", "class fraud genuine"
)
LABELS_WAITING = define_metric(
    "labels_waiting",
    "trainer",
    "Stored labels that cannot be trained on, because they have no event.",
)
ARCHIVE_JOINS = define_metric(
    "archive_joins_total", "trainer", "Labels that got their event from the archive."
)
ARCHIVE_AGE = define_metric(
    "archive_age_seconds", "trainer", "The age of the oldest event in the archive."
)
ARCHIVE_TRUNCATED = define_metric(
    "archive_truncated", "trainer", "1 if the archive has lost events within `archive-retention`."
)
LABEL_MEMORY_RATIO = define_metric(
    "label_memory_ratio", "trainer", "The fraction of `label-memory-mib` that is in use."
)
LABELS_QUARANTINED = define_metric(
    "labels_quarantined",
    "trainer",
    "Labels excluded from training because they are in a run of answers that looks inverted.",
)
LABELS_INAPPLICABLE = define_metric(
    "labels_inapplicable",
    "trainer",
    "Stored labels that the last fit excluded because their events lack the model's fields.",
)
LAYOUT_CHANGES = define_metric(
    "layout_changes_total",
    "trainer",
    "Times that the trainer chose new fields because the events changed shape.",
)
TRAINING_FRAUD_RATIO = define_metric(
    "training_fraud_ratio",
    "trainer",
    "Fraction of fraud labels in the last training set.",
    "rebalancing",
)
TRAINING_SECONDS = define_metric(
    "training_seconds", "trainer", "CPU time of a model fit.", buckets=_DURATION_BUCKETS_SECONDS
)
MODELS = define_metric(
    "models_total",
    "trainer",
    "Fitted models, by whether they were promoted.",
    "verdict promoted rejected",
)
ANSWERED_QUALITY = define_metric(
    "answered_queries_quality_ratio",
    "trainer",
    "Precision, recall and G-mean of `flagged` on recently answered queries, not all events.",
    "measure",
)
FLAGGED_PRECISION = define_metric(
    "flagged_precision_ratio",
    "trainer",
    "Precision of `flagged`, estimated from random audits, with its 95% confidence interval.",
    "bound",
)
DRIFT = define_metric(
    "drifts_total",
    "trainer",
    "Changes detected in the scores or in the model's error rate.",
    "signal scores errors",
)
