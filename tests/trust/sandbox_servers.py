"""Servers for commands to reach, or to be kept from."""

import functools
import http.server
import socket
import threading


class Site(http.server.ThreadingHTTPServer):
    """Serves a folder, answers a POST with its body, and acts as a proxy that sends every client to `tunnel_to`."""

    def __init__(self, address, folder, tls=None, tunnel_to=None, port=0):
        super().__init__((address, port), functools.partial(Handler, directory=folder))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.tunnel_to = tunnel_to
        self.port = self.server_address[1]
        self.address = f"{address}:{self.port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        # The usual method looks the address's name up.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        self.server.requests.append((self.requestline, self.headers))

    def log_message(self, *_):
        pass

    def translate_path(self, path):
        return super().translate_path("/" + path.split("/", 3)[3] if path.startswith("http://") else path)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.close_connection = True
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.tunnel_to.server_address) as onward:
            threading.Thread(target=copy, args=[onward, self.connection], daemon=True).start()
            copy(self.connection, onward)


def copy(source, target):
    try:
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        pass
