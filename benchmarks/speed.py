"""Time Unskew over HTTP beside the pyDVL + pysubgroup pipeline: `python -m benchmarks.speed`."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.harness import markdown_table, timed_explanation, warm_service
from benchmarks.public_data import DATASETS
from unskew.demo_data import generate_loans

REPEATS = 3
REPEATED_UP_TO_SECONDS = 30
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
    runs = [timed_explanation(new_client(), *question)]
    if runs[0][0] < REPEATED_UP_TO_SECONDS:
        runs += [timed_explanation(new_client(), *question) for _ in range(REPEATS - 1)]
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
        for size in (100_000, 1_000_000):
            frames = (
                generate_loans(size, 1, biased=True),
                generate_loans(size // 2, 2, biased=False),
            )
            question = {"label": "approved", "favorable": "yes"}, {"privileged": "sex=Male"}
            seconds, best = run_unskew(new_client, *frames, *question)
            rows.append([f"{size:,} generated loans", f"{seconds:.2f}", f"{best:.2f}", "", "", ""])
        data = DATASETS["paper/adult"]
        files = data.path("train"), data.path("test")
        for hidden in ([10], [320, 310]):
            recipe = data.recipe(kind="mlp", params={"hidden": hidden})
            seconds, best = run_unskew(new_client, *files, recipe, data.options(k=3))
            rows.append(
                [
                    f"`paper/adult`, `mlp` {hidden}, `k: 3`",
                    f"{seconds:.2f}",
                    f"{best:.2f}",
                    "",
                    "",
                    "",
                ]
            )
    headings = ["Data", "Unskew, s", "Top interestingness", "Peers, s", "Theirs", "Times faster"]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
