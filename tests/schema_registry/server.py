"""A local server with the endpoints of Confluent's registry that serializers and scorers use."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PROTOBUF_TEXT = 'syntax = "proto3";'


class RegistryServer(ThreadingHTTPServer):
    def __init__(self, *, ssl_context=None, credentials=None, port=0):
        super().__init__(("127.0.0.1", port), _RequestHandler)
        if ssl_context:
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.server_port}"
        self.credentials = credentials
        self.schemas, self.ids_by_subject, self.request_paths = [], {}, []
        self.forced_response = None
        """A (status, body) pair to return for every request."""
        self.supports_guids = self.supports_serialized_format = True
        self.is_responding = threading.Event()
        self.is_responding.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_responding.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients disconnect after a timeout."""

    def route_request(self, segments, query, body):
        match segments:
            case ["subjects", subject, *_] if body:
                return 200, self._register_schema(subject, body)
            case ["subjects", subject, "versions", version]:
                schema_ids = self.ids_by_subject.get(subject, [])
                if int(version) > len(schema_ids):
                    return 404, {"error_code": 40401, "message": "Subject not found"}
                return self._get_schema(schema_ids[int(version) - 1], query)
            case ["schemas", "ids", schema_id]:
                return self._get_schema(int(schema_id), query)
            case ["schemas", "guids", guid] if self.supports_guids:
                return self._get_schema(uuid.UUID(guid).int, query)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _register_schema(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        schema_id = self.schemas.index(schema) + 1
        schema_ids = self.ids_by_subject.setdefault(subject, [])
        if schema_id not in schema_ids:
            schema_ids.append(schema_id)
        version, guid = schema_ids.index(schema_id) + 1, str(uuid.UUID(int=schema_id))
        return schema | {"id": schema_id, "guid": guid, "subject": subject, "version": version}

    def _get_schema(self, schema_id, query):
        if not 0 < schema_id <= len(self.schemas):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        schema = self.schemas[schema_id - 1]
        is_serialized = query.get("format") == ["serialized"] and self.supports_serialized_format
        if schema.get("schemaType") == "PROTOBUF" and not is_serialized:
            return 200, schema | {"schema": PROTOBUF_TEXT}
        return 200, schema


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.request_paths.append(url.path)
        server.is_responding.wait()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = self.headers.get("Authorization", "").removeprefix("Basic ")
        credentials = base64.b64decode(authorization).decode()
        if server.credentials and credentials != server.credentials:
            status, response = 401, {"error_code": 401, "message": f"Rejected {credentials}"}
        else:
            segments = list(map(unquote, url.path.strip("/").split("/")))
            status, response = server.forced_response or server.route_request(
                segments, parse_qs(url.query), body and json.loads(body)
            )
        content = response if isinstance(response, bytes) else json.dumps(response).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        """Disable the access log."""
