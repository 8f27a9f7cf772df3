"""Time Unskew over HTTP beside the pyDVL + pysubgroup pipeline: `python -m benchmarks.speed`."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.harness import markdown_table, timed_explanation, warm_service
from benchmarks.public_data import DATASETS

REPEATS = 3
PEERS = Path(__file__).parents[1] / ".venv-peers"
PEER_PACKAGES = [
    "torch>=2.13,<2.14",
    "pydvl[influence]==0.10.*",
    "pysubgroup==0.9.*",
    "scikit-learn",
]


def run_peers(data):
    if not PEERS.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    install = [PEERS / "bin/python", "-m", "pip", "install", "--quiet", *PEER_PACKAGES]
    subprocess.run(install, check=True, stdout=sys.stderr)
    files = {part: str(data.path(part)) for part in ("train", "test")}
    request = files | data.recipe() | {"privileged": data.query, "repeats": REPEATS}
    command = [PEERS / "bin/python", "-W", "ignore", Path(__file__).with_name("peer_pipeline.py")]
    answer = json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))
    return median(answer["seconds"]), answer["interestingness"]


def run_unskew(new_client, *question):
    runs = [timed_explanation(new_client(), *question) for _ in range(REPEATS)]
    return median(seconds for seconds, _ in runs), runs[0][1].explanations[0].interestingness


def main():
    rows = []
    with warm_service() as new_client:
        for data in DATASETS.values():
            files = data.path("train"), data.path("test")
            seconds, best = run_unskew(new_client, *files, data.recipe(), data.options(holdout=0))
            peers = ["", "", ""]
            if data.name.startswith("real/"):
                peer_seconds, peer_best = run_peers(data)
                peers = [f"{peer_seconds:.1f}", f"{peer_best:.2f}", f"{peer_seconds / seconds:.1f}"]
            rows.append([f"`{data.name}`", f"{seconds:.2f}", f"{best:.2f}", *peers])
    headings = ["Data", "Unskew, s", "Top interestingness", "Peers, s", "Theirs", "Times faster"]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
