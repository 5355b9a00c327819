"""Serves the directory that ckpt.publish writes to, over HTTP and gRPC, through MLServer."""

import argparse
import asyncio
import os
import re
import socket
import sys
from collections.abc import Sequence
from typing import Any

import uvicorn.server
from mlserver.server import MLServer
from mlserver.settings import ModelParameters, ModelSettings, Settings

from tensorflow_ckpt_ops.mlserver import Runtime, _prometheus
from tensorflow_ckpt_ops.mlserver._errors import cause_of
from tensorflow_ckpt_ops.mlserver._runtime import import_and_follow


async def serve(models: Sequence[ModelSettings], host: str, port: int) -> None:
    settings = Settings(
        host=host,
        http_port=port,
        grpc_port=port + 1,
        metrics_port=port + 2,
        # One process follows the directory, so all answers switch together.
        parallel_workers=0,
        # Otherwise a request could load any model under the current folder.
        model_repository_root=os.devnull,
        debug=False,
    )
    # MLServer passes signals on. Uvicorn would count one Ctrl-C twice, and cut off open requests.
    uvicorn.server.HANDLED_SIGNALS = ()  # type: ignore[assignment, unused-ignore]
    await MLServer(settings).start(list(models))


def _try_out(directory: str, host: str, port: int, options: dict[str, Any]) -> None:
    """MLServer would bury these errors in its log."""
    if os.path.isfile(directory):
        sys.exit(
            f"error: {directory!r} is a file. Serve the directory that "
            f'ckpt.publish(ckpt.load_model({directory!r}), "DIRECTORY") writes.'
        )
    try:
        for each in range(port, port + 3):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            socket.create_server((host, each), family=family).close()
        import_and_follow(directory, **options).close()
    except Exception as error:
        if missing := re.findall(r"Could not locate \w+ '(.*?)'", str(error)):
            sys.exit(
                f"error: the model needs {missing[-1]!r}. Register that with "
                "keras.saving.register_keras_serializable, and name its module with --import."
            )
        sys.exit(f"error: {cause_of(error)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--name", help="the model's name in URLs; by default, the directory's")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
    parser.add_argument(
        "--port", type=int, default=8080, help="for HTTP; gRPC and the metrics take the next two"
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module that registers the model's classes with Keras",
    )
    parser.add_argument(
        "--interval", type=float, default=1, help="the seconds between looks for a new version"
    )
    parser.add_argument(
        "--devices", nargs="+", metavar="HOST:PORT", help="servers that share the tables' rows"
    )
    options = parser.parse_args()
    extra = {name: getattr(options, name) for name in ("imports", "interval", "devices")}
    _try_out(options.directory, options.host, options.port, extra)
    model = ModelSettings(
        name=options.name or os.path.basename(os.path.abspath(options.directory)),
        implementation=Runtime,
        parameters=ModelParameters(uri=options.directory, extra=extra),
    )
    asyncio.run(serve([model], options.host, options.port))
    # MLServer logs why a model did not load, and then returns as if it had been stopped.
    sys.exit(0 if _prometheus.served else 1)


if __name__ == "__main__":
    main()
