"""The web page's server. It hands out one page, and answers the photos that this page sends, one at a time."""

import ipaddress
import json
import secrets
import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.serving import WSGIRequestHandler, make_server, select_address_family

from plant_models.data.photo_files import PHOTO_SUFFIXES
from plant_models.errors import PlantModelsError
from plant_models.reporting.page import render

MAX_UPLOAD_BYTES = 100 * 10**6

# From a file's name and bytes to what the page's script is told of it. A file that is too large has no bytes.
Diagnose = Callable[[str, bytes | None], dict[str, Any]]


class WebPage:
    """A server that runs in the background, at `local_url`, until `close()`."""

    def __init__(self, listener: socket.socket, application: Application) -> None:
        host, self.port = listener.getsockname()[:2]
        self._application = application
        self._server = make_server(
            host, self.port, application, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
        self._thread = Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True)
        self._thread.start()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.local_url = f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def block_thread(self) -> None:
        """Waits for Ctrl-C or a notebook's stop button, and then closes."""
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)  # on Windows, Ctrl-C cannot end an endless wait
        except KeyboardInterrupt:
            self.close()

    def close(self) -> None:
        """Frees the port, and finishes the photos that have arrived."""
        self._server.shutdown()
        self._thread.join()
        self._application.worker.shutdown()


def in_words(name: str) -> str:
    """A class as the page shows it: `Potato: Early blight` for `Potato___Early_blight`."""
    return name.replace("___", ": ").replace("_", " ").strip()


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=select_address_family(host, port))
    except OSError:
        raise PlantModelsError(
            f"Port {port} of {host} is in use, or cannot be opened. Stop the page that uses it, or try another --port."
        ) from None


class Application:
    """The WSGI application. Other sites in the same browser can neither read the page nor send photos to it.

    Args:
        about: What the page says of the model.
        diagnose: Answers one file.
        host: The name or address that the server listens on.
        framed: Lets a notebook show the page in a frame.
        proxied: Requests come through Colab's proxy, which checks the login and has host names of its own.
    """

    def __init__(self, about: dict[str, Any], diagnose: Diagnose, host: str, framed: bool, proxied: bool) -> None:
        self.worker = ThreadPoolExecutor(1)
        self._diagnose, self._proxied = diagnose, proxied
        computer = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), computer, f"{computer.partition('.')[0]}.local"}
        # Only the page holds it. It also keeps a page that describes an earlier model from using this one.
        self._token = secrets.token_urlsafe()
        nonce = secrets.token_urlsafe()
        self._page = render(
            "web_page.html",
            **about,
            in_words=in_words,
            token=self._token,
            nonce=nonce,
            max_bytes=MAX_UPLOAD_BYTES,
            suffixes=sorted(PHOTO_SUFFIXES),
        ).encode(errors="backslashreplace")
        policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; base-uri 'none'; "
        policy += "img-src data:; connect-src 'self'" + ("" if framed else "; frame-ancestors 'none'")
        self._headers = {
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        try:
            response = self._respond(Request(environ))
        except HTTPException as refusal:
            response = Response(refusal.description, refusal.code, mimetype="text/plain")
        response.headers.update(self._headers)
        return response(environ, start_response)

    def _respond(self, request: Request) -> Response:
        if not (self._proxied or self._is_own(request.host)):
            raise Forbidden("Open this page by its computer's numeric address, such as 127.0.0.1.")
        if (request.method, request.path) == ("GET", "/"):
            return Response(self._page, mimetype="text/html")
        if (request.method, request.path) != ("POST", "/answer"):
            raise NotFound("There is no such page.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), self._token.encode()):
            raise Forbidden("plant-models was started again since this page was opened. Reload the page.")
        answer = self.worker.submit(self._diagnose, request.args.get("name", ""), _content(request)).result()
        return Response(json.dumps(answer), mimetype="application/json")

    def _is_own(self, host: str) -> bool:
        """A site that points its own name at this computer (DNS rebinding) would pass for the page itself."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _content(request: Request) -> bytes | None:
    # The page sends only the size of a file that is too large, so that nobody waits for it to arrive.
    if request.args.get("size", 0, type=int) > MAX_UPLOAD_BYTES:
        return None
    request.max_content_length = MAX_UPLOAD_BYTES
    try:
        return request.get_data()
    except RequestEntityTooLarge:
        return None


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each request would bury the address, and record the photos' names."""
