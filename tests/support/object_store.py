"""As much of S3 as deltalake's own client uses, on loopback, over the files of a folder.

It runs in a process of its own, because that client keeps Python's lock while it waits.
"""

import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

SECRET = "dummy-secret-key"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def key(self):
        return unquote(urlsplit(self.path).path).removeprefix("/bucket").lstrip("/")

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["If-None-Match"] and Path(self.key).exists():
            return self.answer(412)
        Path(self.key).parent.mkdir(parents=True, exist_ok=True)
        Path(self.key).write_bytes(body)
        return self.answer(200)

    def do_GET(self):
        if Path("denied").exists():
            return self.answer(403, f"<Error>AccessDenied for {SECRET}</Error>".encode())
        if not self.key:
            return self.answer(200, self.listing(dict(parse_qsl(urlsplit(self.path).query))))
        if not Path(self.key).is_file():
            return self.answer(404)
        body = Path(self.key).read_bytes()
        if not self.headers["Range"]:
            return self.answer(200, body)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(body) - int(last), 0)
        stop = min(int(last) + 1, len(body)) if first and last else len(body)
        return self.answer(206, body[start:stop], f"bytes {start}-{stop - 1}/{len(body)}")

    do_HEAD = do_GET

    def listing(self, query):
        prefix, items = query.get("prefix", ""), {}
        for key in (str(path) for path in Path().rglob("*") if path.is_file()):
            if key.startswith(prefix) and key > query.get("start-after", ""):
                name, deeper, _ = key.removeprefix(prefix).partition("/")
                item = (
                    f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
                    if deeper and "delimiter" in query
                    else f"<Contents><Key>{escape(key)}</Key>"
                    f"<Size>{Path(key).stat().st_size}</Size>"
                    "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
                )
                items[item] = None
        return f"<ListBucketResult>{''.join(sorted(items))}</ListBucketResult>".encode()

    def answer(self, status, body=b"", span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"tag"')
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@contextmanager
def object_store(folder):
    """The options that reach `s3://bucket`. While the folder has a file `denied`, all get 403."""
    with subprocess.Popen([sys.executable, __file__], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            yield {
                "aws_endpoint_url": f"http://127.0.0.1:{int(server.stdout.readline())}",
                "aws_allow_http": "true",
                "aws_region": "local",
                "aws_access_key_id": "dummy",
                "aws_secret_access_key": SECRET,
            }
        finally:
            server.kill()


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as listener:
        print(listener.server_port, flush=True)
        listener.serve_forever()
