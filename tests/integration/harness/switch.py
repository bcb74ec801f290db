"""One address that can come to lead to another server, as a proxy's or a DNS name does."""

import contextlib
import socket
import threading

from harness.postgres import Endpoint


class Switch(Endpoint):
    """New connections go to `target`. Those that are open stay where they are."""

    def __init__(self, target: Endpoint) -> None:
        self.target = target
        self.listener = socket.create_server(("127.0.0.1", 0))
        super().__init__(self.listener.getsockname()[1])
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        address = ("127.0.0.1", self.target.port)
        with contextlib.suppress(OSError), client, socket.create_connection(address) as server:
            back = threading.Thread(target=self.pump, args=[server, client], daemon=True)
            back.start()
            self.pump(client, server)
            back.join()

    @staticmethod
    def pump(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.close_clients()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
