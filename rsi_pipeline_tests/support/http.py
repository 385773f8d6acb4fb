import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Loopback:
    """An HTTP server on a free port. `respond` gives (status, body) or (status, body, headers)."""

    def __init__(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = outer.respond(
                    self.command, self.path, self.headers, json.loads(raw or "{}")
                )
                status, body, headers = (*reply, {})[:3]
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | headers).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *about):
                if not isinstance(sys.exception(), ConnectionError):  # a client that was killed
                    super().handle_error(*about)

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Hook(Loopback):
    def __init__(self):
        self.bodies, self.status = [], 200
        super().__init__()

    def respond(self, method, path, headers, body):
        self.bodies.append(body)
        return self.status, {}
