"""The commands, their reports, and the demo."""


def main() -> None:
    """The `causeway` script. It imports late, so that importing this package loads nothing."""
    from gateway.cli.app import run

    raise SystemExit(run())
