"""A stand-in for the repository of models and data sets, on the loopback interface."""

import contextlib
import functools
import http.server
import threading


@contextlib.contextmanager
def serving(folder, monkeypatch):
    """Point MXNET_GLUON_REPO at `folder`; yields the list of the paths that were asked for."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

        def log_message(self, *args):
            pass

    folder.mkdir(parents=True, exist_ok=True)
    handler = functools.partial(Handler, directory=str(folder))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            yield requests
        finally:
            server.shutdown()
            thread.join()
