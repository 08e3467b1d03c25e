"""Who may connect: the address, the token and the Host header."""

import base64
import fnmatch
import hmac
import ipaddress
import re
import socket

from otel_handoff._errors import UserError
from otel_handoff._server.options import Options

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^\s:/@\[\]]+))(?::\d*)?")


class Access:
    """The address to bind, and the tests that a request's headers must pass."""

    def __init__(self, options: Options) -> None:
        """Raises UserError where the options would open the server to others by mistake."""
        token = options.token.strip() if options.token is not None else None
        if token is not None and not re.fullmatch("[!-~]+", token):
            raise UserError("The token must be printable ASCII with no spaces, and not empty.")
        self._token = token.encode() if token else None
        self.address = _address(options.host)
        exposed = not ipaddress.ip_address(self.address).is_loopback
        if exposed and not (token or options.allow_unauthenticated):
            raise UserError(
                f"--host {options.host} can be reached from other machines. "
                "Set OTEL_HANDOFF_SERVE_TOKEN, or pass --allow-unauthenticated."
            )
        self._names = {"localhost", *map(_allowed_name, options.allowed_hosts), _name_in(options.host)}

    def knows_host(self, header: str) -> bool:
        """A web page can point a name of its own at this machine. It cannot do that with an address."""
        name = _name_in(header)
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return bool(name) and any(fnmatch.fnmatchcase(name, pattern) for pattern in self._names)
        return True

    def admits(self, authorization: str) -> bool:
        """The token as `Bearer`, or from a browser as the password of `Basic`."""
        if self._token is None:
            return True
        scheme, _, credentials = authorization.strip().partition(" ")
        given = credentials.strip().encode(errors="replace")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                return False
        return scheme.lower() in ("basic", "bearer") and hmac.compare_digest(given, self._token)


def _name_in(host: str) -> str:
    match = _HOST.fullmatch(host.strip().lower())
    return (match[1] or match[2]).rstrip(".") if match else ""


def _allowed_name(given: str) -> str:
    if not (name := _name_in(given.rpartition("://")[2].rstrip("/"))):
        raise UserError(f"--allow-host {given!r} is no host name.")
    return name


def _address(host: str) -> str:
    try:
        found = socket.getaddrinfo(host.strip().strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UserError(f"--host {host!r} is no address or known name. Give it with no port.") from None
    # One address, IPv4 if there is one: with port 0, each would get a port of its own.
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def authority(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
