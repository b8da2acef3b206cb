"""A web server on the loopback address."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_http(handle_request):
    """Yield the URL. `handle_request(path, body)` returns a status, a body and optional headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = handle_request(self.path, request_body)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
