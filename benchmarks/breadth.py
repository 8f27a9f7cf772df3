"""Every job kind, model family and interface, small and large: `python -m benchmarks.breadth`."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import skops.io

from benchmarks import generated
from benchmarks.harness import markdown_table, measuring, warm_server
from benchmarks.pipelines import CLASSIFIERS, pipeline
from tests.support.deployments import UNSKEW, clean_environment
from tests.support.requests import finished

SIZES = (3000, 100_000)
KINDS = {
    "explain": {"privileged": generated.PRIVILEGED},
    "audit": {"sensitive": ["group", "c0"], "explain": False},
    "repair": {"privileged": generated.PRIVILEGED, "target_gap": 0.02},
    "suspects": {"privileged": generated.PRIVILEGED},
}
FLAGS = {
    "explain": ["--privileged", "group=a"],
    "audit": ["--sensitive", "group", "--sensitive", "c0", "--no-explain"],
    "repair": ["--privileged", "group=a", "--target-gap", "0.02"],
    "suspects": ["--privileged", "group=a"],
}
IMPORTED = "imported LightGBM"
FAMILIES = ("logistic", "svm", "mlp", "gradient_boosting", "random_forest", IMPORTED)


def through_http(api, files, family, kind):
    train, test = (api.upload(files[part].read_bytes()).json()["id"] for part in ("train", "test"))
    recipe = generated.RECIPE | {"train_dataset_id": train}
    if family == IMPORTED:
        form = {
            "files": {"file": files["model"].read_bytes()},
            "data": {"spec": json.dumps(recipe)},
        }
        model = api.post("/v1/models/import", **form)
    else:
        model = api.post("/v1/models", json=recipe | {"kind": family})
    request = {"kind": kind, "model_id": model.json()["id"], "eval_dataset_id": test} | KINDS[kind]
    job = api.post("/v1/jobs", json=request).json()
    while job["state"] in ("queued", "running"):
        job = finished(api, job)
    assert job["state"] == "succeeded", job["error"]


def through_client(api, files, family, kind):
    client = api.client
    if family == IMPORTED:
        model = client.import_model(files["model"], files["train"], **generated.RECIPE)
    else:
        model = client.create_model(files["train"], **generated.RECIPE, kind=family)
    getattr(client, kind)(model, files["test"], **KINDS[kind])


def through_command(api, files, family, kind):
    model = ["--model", files["model"]] if family == IMPORTED else ["--kind", family]
    command = [UNSKEW, kind, files["train"], "--test", files["test"], *model, *FLAGS[kind]]
    environment = clean_environment(url=api.base_url, api_key=api.key)
    run = subprocess.run(
        [*command, "--label", "y", "--favorable", "1"], env=environment, capture_output=True
    )
    assert run.returncode in (0, 10, 11), run.stderr


def write_files(folder, rows):
    train, test = generated.Shape(rows, 5, (2, 4, 10)).frames()
    files = {name: folder / f"{name}-{rows}" for name in ("train", "test", "model")}
    train.to_csv(files["train"], index=False)
    test.to_csv(files["test"], index=False)
    model = pipeline(CLASSIFIERS["LightGBM"]()).fit(train.drop(columns="y"), train["y"])
    skops.io.dump(model, files["model"])
    return files


def row_for(files, through, family, name):
    """A new server for each row, so that its peak memory is its own."""
    cells, peak = [], 0
    with warm_server() as server:
        for kind in KINDS:
            times = []
            for sized in files:
                with measuring(server) as usage:
                    through(server.new_project(), sized, family, kind)
                times.append(f"{usage.seconds:.1f}")
                peak = max(peak, usage.gigabytes)
            cells.append(" / ".join(times))
    print(row := [family, name, *cells, f"{peak:.1f}"], file=sys.stderr)
    return row


def main(families):
    with TemporaryDirectory() as folder:
        files = [write_files(Path(folder), rows) for rows in SIZES]
        others = {"client": through_client, "command": through_command}
        rows = [row_for(files, through_http, family, "HTTP") for family in families]
        rows += [row_for(files, way, FAMILIES[0], name) for name, way in others.items()]
        rows += [row_for(files, way, IMPORTED, name) for name, way in others.items()]
    print(markdown_table(["Model", "Through", *(f"`{kind}`" for kind in KINDS), "Peak GB"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or FAMILIES)
