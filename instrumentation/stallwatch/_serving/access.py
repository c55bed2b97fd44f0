"""Who may see more than /metrics. Stacks and the page show the application's code and names."""

import base64
import hmac
import ipaddress
from urllib.parse import urlsplit

from stallwatch._serving.http import Request, Response, refusal
from stallwatch._settings import Settings


def refuse(settings: Settings, request: Request) -> Response | None:
    """None if the request may go on.

    The address that we listen on decides, and not the client's: behind a sidecar proxy, the whole
    network arrives from loopback.
    """
    if settings.token and _has_token(request, settings.token):
        return None
    is_private = _is_loopback(settings.host)
    # A web site can point its own name at 127.0.0.1, but cannot make a browser send another Host.
    if is_private and _is_loopback(_host_name(request)):
        return None
    if settings.token:
        asked = refusal(401, "This needs STALLWATCH_TOKEN, as a bearer token or as the password.")
        return asked._replace(headers={"WWW-Authenticate": 'Basic realm="stallwatch"'})
    if is_private:
        return refusal(403, "The Host header must be localhost or a loopback address.")
    return refusal(403, "Off loopback, only /metrics is served until STALLWATCH_TOKEN is set.")


def _has_token(request: Request, token: str) -> bool:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    given = value.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given, token.encode(errors="surrogateescape"))


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "")
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host and "@" not in host else ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
