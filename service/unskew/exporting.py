"""Save a live model in a format that the service can open without running code."""

import io
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from unskew_engine.errors import InputError

TORCH_LAYERS = {
    "Linear": "linear",
    "Dropout": "dropout",
    "BatchNorm1d": "batch_norm",
    "LayerNorm": "layer_norm",
    "LeakyReLU": "leaky_relu",
} | {name: name.lower() for name in ("ReLU", "Tanh", "Sigmoid", "GELU", "SiLU", "ELU")}


def export(model: Any, params: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """The file's content, and `params` with what the file cannot hold."""
    if isinstance(model, str | Path):
        return _zipped(Path(model)) if Path(model).is_dir() else Path(model).read_bytes(), params
    # Told apart by their methods, so that no library has to be imported to ask.
    if hasattr(model, "save_raw"):
        return bytes(model.save_raw("json")), params
    if hasattr(model, "model_to_string"):
        return model.model_to_string().encode(), params
    if hasattr(model, "state_dict"):
        import safetensors.numpy

        tensors = {name: each.cpu().float().numpy() for name, each in model.state_dict().items()}
        is_described = params.keys() & {"layers", "activation"}
        layers = {} if is_described else {"layers": _layers(model)}
        return safetensors.numpy.save(tensors), params | layers

    import skops.io

    return skops.io.dumps(model), params


def _zipped(folder: Path) -> bytes:
    if not (folder / "MLmodel").is_file():
        raise InputError(f"{folder} has no MLmodel file, so it is not an MLflow model folder.")
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return content.getvalue()


def _layers(network: Any) -> list[dict[str, Any]]:
    layers = []
    for name, module in network.named_modules(remove_duplicate=False):
        kind = type(module).__name__
        if kind in TORCH_LAYERS:
            rate = {"p": module.p} if kind == "Dropout" else {}
            layers.append({"type": TORCH_LAYERS[kind], "name": name} | rate)
        elif kind not in ("Sequential", "Identity", "Flatten"):
            raise InputError(
                f"Unskew cannot see what {kind} computes. Pass an nn.Sequential of "
                f"{', '.join(TORCH_LAYERS)}, or list the layers in order in params['layers']."
            )
    return layers
