"""A tf.data service dispatcher or worker that has this package's ops registered.

    python -m tensorflow_ckpt_ops.data_service dispatcher --port 5050
    python -m tensorflow_ckpt_ops.data_service worker --dispatcher HOST:5050

Both kinds of server build the dataset, so both need the ops, and the checkpoint at the same path.
"""

import argparse
import socket
from collections.abc import Sequence

import tensorflow as tf


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}.data_service",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    roles = parser.add_subparsers(dest="role", required=True)
    dispatcher = roles.add_parser("dispatcher", help="hands out splits to the workers")
    dispatcher.add_argument("--work-dir", help="a directory for its journal, to survive a restart")
    worker = roles.add_parser("worker", help="reads and transforms rows")
    worker.add_argument("--dispatcher", required=True, metavar="HOST:PORT")
    worker.add_argument(
        "--host", default=socket.gethostname(), help="the name that clients reach it by"
    )
    worker.add_argument("--heartbeat-ms", type=int, help="how often it reports to the dispatcher")
    for role in (dispatcher, worker):
        role.add_argument(
            "--port", type=int, default=0, help="by default, a free one; a restart needs the same"
        )
    options = parser.parse_args(arguments)

    service = tf.data.experimental.service
    if options.role == "dispatcher":
        server = service.DispatchServer(
            service.DispatcherConfig(
                port=options.port,
                work_dir=options.work_dir,
                fault_tolerant_mode=options.work_dir is not None,
            )
        )
        print(f"dispatcher on port {server.target.rpartition(':')[2]}", flush=True)
    else:
        server = service.WorkerServer(
            service.WorkerConfig(
                options.dispatcher.removeprefix("grpc://"),
                worker_address=f"{options.host}:%port%",
                port=options.port,
                heartbeat_interval_ms=options.heartbeat_ms,
            )
        )
        print("worker ready", flush=True)
    server.join()


if __name__ == "__main__":
    main()
