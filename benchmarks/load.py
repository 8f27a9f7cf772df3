"""Poll from 50 clients during a 500 MB upload and a running job: `python -m benchmarks.load`."""

import asyncio
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import markdown_table
from tests.support.deployments import Deployment
from tests.support.generated import people
from tests.support.requests import finished, register, slow_job

CLIENTS = 50
PAUSE_SECONDS = 0.25
UPLOAD_BYTES = 500_000_000


async def poll(port, key, job_id, is_over):
    """On plain sockets, so that the clients take little of the two cores."""
    request = f"GET /v1/jobs/{job_id} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {key}\r\n\r\n"
    seconds, statuses = [], []

    async def client(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.sleep(PAUSE_SECONDS * number / CLIENTS)
        while not is_over():
            start = time.perf_counter()
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            seconds.append(time.perf_counter() - start)
            statuses.append(head.split()[1])
            await asyncio.sleep(PAUSE_SECONDS)
        writer.close()

    await asyncio.gather(*map(client, range(CLIENTS)))
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    return [len(seconds), len(statuses) - statuses.count(b"200"), f"{median:.0f}", f"{slow:.0f}"]


def main():
    with TemporaryDirectory() as home, Deployment(Path(home)) as deployment:
        header, _, rows = people(100_000, 0).to_csv(index=False).partition("\n")
        (big := Path(home, "big.csv")).write_text(
            f"{header}\n{rows * (UPLOAD_BYTES // len(rows) + 1)}"
        )
        deployment.start_api()
        api = deployment.new_project()
        done = finished(api, api.post("/v1/jobs", json=register(api)).json())
        end = time.monotonic() + 10
        idle = asyncio.run(
            poll(deployment.port, api.key, done["id"], lambda: time.monotonic() > end)
        )

        running = api.post("/v1/jobs", json=slow_job(api) | {"k": 50, "updates": True}).json()
        curl = [
            "curl",
            "-sS",
            "--fail",
            "--noproxy",
            "*",
            "--limit-rate",
            "100M",
            "-F",
            f"file=@{big}",
        ]
        curl += ["-H", f"Authorization: Bearer {api.key}", f"{deployment.url}/v1/datasets"]
        upload = subprocess.Popen(curl, stdout=subprocess.DEVNULL)
        busy = asyncio.run(
            poll(deployment.port, api.key, done["id"], lambda: upload.poll() is not None)
        )
        assert upload.returncode == 0
        assert api.client.job(running["id"]).state == "running"
    headings = ["Server", "Requests", "Failed", "Median, ms", "99th percentile, ms"]
    print(markdown_table(headings, [["Idle", *idle], ["With the upload and a job", *busy]]))


if __name__ == "__main__":
    main()
