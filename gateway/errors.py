"""Failures that an operator can act on. The message is one line that names the cause."""


class CausewayError(Exception):
    """The root of every error that Causeway raises on purpose."""


class ConfigError(CausewayError):
    """A setting is unknown, malformed or missing."""


class MissingExtra(ConfigError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs an extra: run `pip install '.[{extra}]'` in the clone")


class NotFound(CausewayError):
    """No such route, variant, release, run or request."""


class StoreError(CausewayError):
    """The store refused a statement."""


class NoRoom(StoreError):
    """The disk has too little room for the job, which wasn't begun."""


class StoreUnavailable(StoreError):
    """The store can't be reached. The same call may work later."""
