"""A real S3 server on loopback: SeaweedFS, whose `weed` conda-forge's seaweedfs package has."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

BUCKET = "s3://bucket"
_KEY = "dummy"
_START_SECONDS = 90


@contextmanager
def s3_server(folder: Path) -> Iterator[str]:
    """Yields a bucket's URL. Meanwhile, every S3 client goes to this server alone."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        numbers = [each.getsockname()[1] for each in sockets]
    services = "master", "volume", "filer", "s3"
    flags = [f"{name}.port{kind}" for name in services for kind in ("", ".grpc")]
    ports = dict(zip(flags, numbers, strict=True))
    login = {"accessKey": _KEY, "secretKey": _KEY}
    identity = {"name": "tester", "credentials": [login], "actions": ["Admin", "Read", "Write"]}
    everybody = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, everybody]}))
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_"))}
    environment |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "EVDATA_CACHE": str(folder / "cache"),
    }
    command = [
        *("weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
        *("-s3.port.iceberg=0", "-volume.max=40", "-master.volumeSizeLimitMB=256"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        (folder / "weed.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_for(ports["s3.port"], server)
            import s3fs

            for bucket in (BUCKET, "s3://public"):
                s3fs.S3FileSystem(skip_instance_cache=True).mkdir(bucket)
            yield BUCKET
        finally:
            server.kill()


def _wait_for(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.1)
    raise RuntimeError("SeaweedFS did not start; see weed.log")
