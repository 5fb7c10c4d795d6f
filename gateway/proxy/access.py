"""Who may see the console, give feedback, and spend a key that the gateway holds."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
import logging
import secrets
from functools import lru_cache, partial
from urllib.parse import quote, urlsplit

from pydantic import SecretStr
from starlette.requests import cookie_parser

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.proxy.client import Client, Refusal

log = logging.getLogger(__name__)

TOKEN_FILE = "admin-token"
SIGNED_IN_SECONDS = 30 * 86_400
CHALLENGE = [(b"www-authenticate", b'Basic realm="Causeway"')]
_RELAYED = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip", b"via")


class Access:
    """The console always needs the admin token, since a proxy in front may look like this machine.

    Until a token is set, whoever is on the machine may give feedback and read the metrics.
    """

    def __init__(self, config: Config) -> None:
        server = self._server = config.server
        if not (server.admin_token or is_loopback(server.host)):
            raise ConfigError(
                f"{server.host} is not loopback, so the console needs a token:"
                " set CAUSEWAY_SERVER__ADMIN_TOKEN"
            )
        self._token = admin_token(config)
        self._hashed = lru_cache(1)(partial(_salted, secrets.token_hex(8)))
        # Ports share their cookies, so each gateway's has its own name. It isn't the token itself.
        proof = hmac.new(self._token.get_secret_value().encode(), b"console", "sha256").hexdigest()
        self._cookie, self._proof = f"causeway-{proof[:8]}", proof[8:]

    def hash(self, key: bytes | None) -> str | None:
        """`salt:digest`. The salt travels with the digest, so any replica can check a key."""
        return self._hashed(key) if key else None

    def sign_in(self, client: Client, token: str) -> bytes:
        """The cookie that keeps a browser signed in, if `token` is the admin token."""
        if not presents(token.encode(), self._token):
            self.require_admin(client)
        secure = "; Secure" if client.header(b"x-forwarded-proto") == "https" else ""
        terms = f"Max-Age={SIGNED_IN_SECONDS}; Path=/; HttpOnly; SameSite=Lax{secure}"
        return f"{self._cookie}={self._proof}; {terms}".encode()

    def require_admin(self, client: Client) -> None:
        cookie = cookie_parser(client.header(b"cookie") or "").get(self._cookie, "")
        signed_in = hmac.compare_digest(cookie.encode(), self._proof.encode())
        if not (signed_in or presents(_password(client) or client.key, self._token)):
            raise Refusal(401, "invalid_api_key", "this needs the admin token", CHALLENGE)

    def require_scraper(self, client: Client) -> None:
        """A foreign `Host` on loopback is a web page that pointed its own name at this machine."""
        if self._server.admin_token or _is_relayed(client) or not is_loopback(_host(client)):
            self.require_admin(client)

    def may_rate_any(self, client: Client) -> bool:
        if any(presents(client.key, each) for each in (self._token, self._server.feedback_token)):
            return True
        if self._server.admin_token or self._server.feedback_token or _is_relayed(client):
            return False
        return client.headers.get(b"sec-fetch-site") != b"cross-site"


def admin_token(config: Config) -> SecretStr:
    """The configured one, else the data folder's, which is made at the first start."""
    if config.server.admin_token:
        return config.server.admin_token
    file, fresh = config.data / TOKEN_FILE, secrets.token_urlsafe(32)
    with contextlib.suppress(OSError, UnicodeError):
        if kept := file.read_text("utf-8-sig").strip():
            return SecretStr(kept)
    try:
        file.touch(0o600)
        file.write_text(f"{fresh}\n", "ascii")
    except OSError as error:  # The proxy must start all the same.
        log.warning("the console stays locked, as %s can't be written: %s", file, error.strerror)
    return SecretStr(fresh)


def sign_in_link(config: Config, address: str) -> str:
    """A token that the operator chose is never printed."""
    if config.server.admin_token:
        return f"{address}/"
    return f"{address}/?token={quote(admin_token(config).get_secret_value())}"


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


def _is_relayed(client: Client) -> bool:
    """Whether a proxy passed it on. A plain `proxy_pass` adds no header, but speaks HTTP/1.0."""
    return client.scope["http_version"] == "1.0" or any(n in client.headers for n in _RELAYED)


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
