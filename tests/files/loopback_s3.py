"""An S3 server on loopback, whose requests a test can watch, delay or refuse."""

import itertools
import logging
import threading
from typing import NamedTuple

import pyarrow.fs

DENIED = "403 Forbidden", "AccessDenied", "Access Denied"
_EXPIRED = "400 Bad Request", "ExpiredToken", "It has expired."
_buckets = itertools.count()


class Request(NamedTuple):
    method: str  # "COPY" and "LIST" are told from "PUT" and "GET".
    key: str

    @staticmethod
    def of(environ):
        key = environ["PATH_INFO"].lstrip("/").partition("/")[2]
        if "HTTP_X_AMZ_COPY_SOURCE" in environ:
            return Request("COPY", key)
        return Request(
            "LIST" if "list-type" in environ["QUERY_STRING"] else environ["REQUEST_METHOD"], key
        )


class Server:
    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.hook, self._moto = None, DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _answer(self, environ, respond):
        if (hook := self.hook) and (failure := hook(Request.of(environ))):
            status, code, message = DENIED if failure is DENIED else _EXPIRED
            respond(status, [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()]
        return self._moto(environ, respond)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class Bucket:
    def __init__(self, server):
        self.name, self._server = f"bucket-{next(_buckets)}", server
        self._store, _ = pyarrow.fs.FileSystem.from_uri(
            self.uri("") + "&allow_bucket_creation=true"
        )
        self._store.create_dir(self.name)

    def uri(self, path):
        options = f"endpoint_override=127.0.0.1:{self._server.port}&scheme=http&region=us-east-1"
        return f"s3://user:hunter2@{self.name}/{path}?{options}"

    def on_request(self, hook):
        """`hook` sees each request first. If it gives true or `DENIED`, the request fails."""
        self._server.hook = hook

    def record_requests(self):
        self.on_request((requests := []).append)
        return requests

    def put(self, path, content):
        with self._store.open_output_stream(f"{self.name}/{path}", compression=None) as file:
            file.write(content)

    def files(self):
        infos = self._store.get_file_info(pyarrow.fs.FileSelector(self.name, recursive=True))
        return sorted(info.path.partition("/")[2] for info in infos if info.is_file)
