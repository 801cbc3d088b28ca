"""Wraps a plain event in the envelopes that producers use."""

import base64
import json

DECIMAL_SCHEMA = {
    "field": "amount",
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}


def encode_decimal(number, scale=2):
    unscaled = round(number * 10**scale)
    return base64.b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def wrap_in_connect(event):
    payload = event | {"amount": encode_decimal(event["amount"])}
    return {"schema": {"type": "struct", "fields": [DECIMAL_SCHEMA]}, "payload": payload}


def wrap_in_debezium(event, operation="c"):
    return {
        "before": event if operation in "ud" else None,
        "after": event if operation in "cru" else None,
        "source": {"connector": "postgresql", "table": "payments", "lsn": 7},
        "op": operation,
        "ts_ms": 1_800_000_000_000,
    }


def wrap_in_connect_debezium(event, operation="c"):
    fields = [{"field": key, "fields": [DECIMAL_SCHEMA]} for key in ("before", "after")]
    payload = wrap_in_debezium(wrap_in_connect(event)["payload"], operation)
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def wrap_in_cloud_event(event, event_type="payment"):
    return {"specversion": "1.0", "id": "ce", "type": event_type, "source": "/pay", "data": event}


def encode_dynamodb_value(value):
    match value:
        case dict():
            return {"M": {key: encode_dynamodb_value(child) for key, child in value.items()}}
        case list():
            return {"L": list(map(encode_dynamodb_value, value))}
        case bool():
            return {"BOOL": value}
        case None:
            return {"NULL": True}
    return {"S": value} if isinstance(value, str) else {"N": str(value)}


def wrap_in_dynamodb(event, event_name="INSERT"):
    return {"eventName": event_name, "dynamodb": {"NewImage": encode_dynamodb_value(event)["M"]}}


def wrap_in_base64_cloud_event(event):
    return {
        "specversion": "1.0",
        "data_base64": base64.b64encode(json.dumps(event).encode()).decode(),
    }


WRAPPERS = {
    "connect": wrap_in_connect,
    "debezium": wrap_in_debezium,
    "connect_debezium": wrap_in_connect_debezium,
    "debezium_string": lambda event: wrap_in_debezium(json.dumps(event)),
    "cloud_event": wrap_in_cloud_event,
    "cloud_event_string": lambda event: wrap_in_cloud_event(json.dumps(event)),
    "cloud_event_base64": wrap_in_base64_cloud_event,
    "cloud_event_debezium": lambda event: wrap_in_cloud_event(wrap_in_connect_debezium(event)),
    "mongodb": lambda event: {"operationType": "insert", "fullDocument": event},
    "dynamodb_item": lambda event: encode_dynamodb_value(event)["M"],
    "dynamodb_stream": wrap_in_dynamodb,
    "dynamodb_lambda": lambda event: {"Records": [wrap_in_dynamodb(event)]},
    "adyen": lambda event: {
        "live": "true",
        "notificationItems": [{"NotificationRequestItem": event}],
    },
    "named_list": lambda event: {"transactions": [event]},
    "list": lambda event: [event],
    "string": json.dumps,
}
