"""Answers ClickHouse's HTTP requests on a loopback port with the engine in chdb."""

import gzip
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session  # type: ignore[import-untyped, import-not-found, unused-ignore]

SESSION = Session("chdb")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        try:
            SESSION.query(f"USE {parameters.get('database', 'system')}")
            sql = f"{parameters.get('query', '')}\n{body.decode()}"
            form = "JSONCompact" if sql.endswith("JSONCompact") else "TabSeparated"
            status, answer = 200, SESSION.query(sql, form).bytes()
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(answer)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print("ready", flush=True)
    server.serve_forever()
