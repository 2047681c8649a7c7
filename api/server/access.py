"""Who may use the server."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi import Request

from metareason.server.errors import ApiError


def is_loopback(host: str | None) -> bool:
    """Whether a name or address can only mean this machine. Names are not looked up, since their owners decide that."""
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check_access(request: Request, api_key: str | None) -> None:
    """Raise unless the request has the key or, where there is no key, comes from this machine."""
    if api_key:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode("latin-1"), api_key.encode()):
            raise ApiError(401, "The API key is missing or wrong.", "invalid_api_key")
        return
    # A web page can make a browser call loopback, but cannot forge the Host and Origin headers.
    urls = [f"//{request.headers.get('host', 'localhost')}", request.headers.get("origin", "//localhost")]
    try:
        hosts = [urlsplit(url).hostname for url in urls]
    except ValueError:
        hosts = [None]
    if not all(map(is_loopback, [*hosts, request.client.host if request.client else "localhost"])):
        raise ApiError(403, "This server has no API key, so it answers only localhost.", "loopback_only")
