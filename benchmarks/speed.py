"""Time Unskew over HTTP beside the pyDVL + pysubgroup pipeline: `python -m benchmarks.speed`."""

from statistics import median

from benchmarks.harness import markdown_table, timed_explanation, warm_service
from benchmarks.peers import run_peer
from benchmarks.public_data import DATASETS

REPEATS = 3
TABLES = ("real/adult", "real/compas", "real/german", "paper/german", "paper/adult", "paper/sqf")


def run_peers(data):
    files = {part: str(data.path(part)) for part in ("train", "test")}
    request = files | data.recipe() | {"privileged": data.query, "repeats": REPEATS}
    answer = run_peer("peer_pipeline.py", request)
    return median(answer["seconds"]), answer["interestingness"]


def run_unskew(new_client, *question):
    runs = [timed_explanation(new_client(), *question) for _ in range(REPEATS)]
    return median(seconds for seconds, _ in runs), runs[0][1].explanations[0].interestingness


def main():
    rows = []
    with warm_service() as new_client:
        for data in (DATASETS[name] for name in TABLES):
            files = data.path("train"), data.path("test")
            # The peers rank as the paper does, so their best pattern is compared without guards.
            options = data.options(holdout=0, guards=False)
            seconds, best = run_unskew(new_client, *files, data.recipe(), options)
            peers = ["", "", ""]
            if data.name.startswith("real/"):
                peer_seconds, peer_best = run_peers(data)
                peers = [f"{peer_seconds:.1f}", f"{peer_best:.2f}", f"{peer_seconds / seconds:.1f}"]
            rows.append([f"`{data.name}`", f"{seconds:.2f}", f"{best:.2f}", *peers])
    headings = ["Data", "Unskew, s", "Top interestingness", "Peers, s", "Theirs", "Times faster"]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
