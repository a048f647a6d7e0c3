"""Serves a model that train.py saved. POST a JSON list of points, and get the class of each."""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from train import Network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--host", default="127.0.0.1", help="on a cluster, 0.0.0.0")
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()
    network = Network(**json.loads(options.model.read_text()))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            points = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps([int(network.forward(x, y)[0] > 0.5) for x, y in points]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, *_: object) -> None:
            """A line for each request would bury the errors."""

    ThreadingHTTPServer((options.host, options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
