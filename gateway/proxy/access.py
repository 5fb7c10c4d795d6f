"""Who may see the console, give feedback, and spend a key that the gateway holds."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
import secrets
from urllib.parse import urlsplit

from pydantic import SecretStr

from gateway.config import Server
from gateway.errors import ConfigError
from gateway.proxy.client import Client, Refusal

CHALLENGE = [(b"www-authenticate", b'Basic realm="Causeway"')]


class Access:
    """With no token on loopback, whoever is on the machine is trusted. Otherwise nobody is."""

    def __init__(self, server: Server) -> None:
        if not (server.admin_token or is_loopback(server.host)):
            raise ConfigError(
                f"{server.host} is not loopback, so the console needs a token:"
                " set CAUSEWAY_SERVER__ADMIN_TOKEN"
            )
        self._server = server
        self._salt = secrets.token_hex(8)

    def hash(self, key: bytes | None) -> str | None:
        """`salt:digest`. The salt travels with the digest, so any replica can check a key."""
        return _salted(self._salt, key) if key else None

    def require_admin(self, client: Client) -> None:
        """A foreign `Host` on loopback is a web page that pointed its own name at this machine."""
        if self._server.admin_token:
            if not presents(_password(client) or client.key, self._server.admin_token):
                raise Refusal(401, "invalid_api_key", "this needs the admin token", CHALLENGE)
        elif not is_loopback(_host(client)):
            raise Refusal(403, "foreign_host", "without an admin token, Host must be loopback")

    def may_rate_any(self, client: Client) -> bool:
        tokens = self._server.admin_token, self._server.feedback_token
        if any(tokens):
            return any(presents(client.key, token) for token in tokens)
        return client.headers.get(b"sec-fetch-site") != b"cross-site"


def presents(key: bytes | None, token: SecretStr | None) -> bool:
    return bool(key and token and hmac.compare_digest(key, token.get_secret_value().encode()))


def made_with(key: bytes | None, key_hash: str | None) -> bool:
    """Whether this is the key that a logged request carried."""
    if not (key and key_hash):
        return False
    return hmac.compare_digest(_salted(key_hash.partition(":")[0], key), key_hash)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _salted(salt: str, key: bytes) -> str:
    return f"{salt}:{hashlib.blake2b(salt.encode() + key, digest_size=16).hexdigest()}"


def _host(client: Client) -> str:
    try:
        return urlsplit(f"//{client.header(b'host')}").hostname or ""
    except ValueError:
        return ""


def _password(client: Client) -> bytes | None:
    """A browser gives the token as the password of HTTP Basic, under any user name."""
    scheme, _, credentials = client.headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return None
