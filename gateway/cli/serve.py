"""`causeway serve` and `causeway worker`."""

from typing import Annotated

import typer

from gateway.cli.options import Loader, configured

commands = typer.Typer()

Upstream = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI `base_url`, such as http://127.0.0.1:8000/v1"),
]
Writer = Annotated[
    str | None, typer.Option(metavar="MODEL", help="The model that writes variants.")
]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="The model that scores replies.")]


@commands.command()
@configured
def serve(
    load: Loader,
    upstream: Upstream = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 4000")] = None,
    writer: Writer = None,
    judge: Judge = None,
    workers: Annotated[int | None, typer.Option(help="Proxy processes. Default: 1")] = None,
    learner: Annotated[
        bool | None, typer.Option(help="Run a learner too. Turn it off beside `causeway worker`.")
    ] = None,
) -> None:
    """Run the gateway."""
    from gateway.server import serving

    config = load(
        upstream={"url": upstream},
        server={"host": host, "port": port, "workers": workers, "learner": learner},
        writer={"model": writer},
        judge={"model": judge},
    )
    serving.serve(config)


@commands.command()
@configured
def worker(
    load: Loader, upstream: Upstream = None, writer: Writer = None, judge: Judge = None
) -> None:
    """Run a learner alone, for gateways that share a PostgreSQL store."""
    from gateway.server import serving

    serving.work(load(upstream={"url": upstream}, writer={"model": writer}, judge={"model": judge}))
