"""Read a skops file's description, and rewrite the parts that the worker could not load."""

import json
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from sklearn.tree._tree import NODE_DTYPE

from unskew_engine.models.loading.upload import open_archive

Node = dict[str, Any]
PANDAS_NULL = re.compile(r"pandas\.[\w.]*(NAType|NaTType)")
JSON_NODE = {
    "__class__": "str",
    "__module__": "builtins",
    "__loader__": "JsonNode",
    "is_json": True,
}
ARRAY_NODE = {"__class__": "ndarray", "__module__": "numpy", "__loader__": "NdArrayNode"}
TREES_SPLIT_CATEGORIES = "split_kind" in NODE_DTYPE.names


def nodes_of(content: bytes) -> list[Node]:
    """The first is the whole schema."""
    return list(_nodes(json.loads(open_archive(content).read("schema.json"))))


def type_of(node: Node) -> str:
    return f"{node.get('__module__')}.{node.get('__class__')}"


def sklearn_versions(nodes: list[Node]) -> set[str]:
    return {
        str(json.loads(node["content"]["_sklearn_version"]["content"]))
        for node in nodes
        if node["__loader__"] == "DictNode" and "_sklearn_version" in node["content"]
    }


def made_loadable(content: bytes) -> bytes:
    """The result is as untrusted as the file was."""
    nodes = nodes_of(content)
    nulls = [node for node in nodes if PANDAS_NULL.fullmatch(type_of(node))]
    trees = [node for node in nodes if node["__loader__"] == "TreeNode" and TREES_SPLIT_CATEGORIES]
    old_trees = [node for node in trees if len(node["__reduce__"]["args"]["content"]) == 3]
    if not (nulls or old_trees):
        return content
    archive = open_archive(content)
    members = {name: archive.read(name) for name in archive.namelist()}
    # skops writes pd.NA and cannot read it back. A dataset's missing cells reach a model as NaN.
    for node in nulls:
        node.update(JSON_NODE, content="NaN")
    for node in old_trees:
        _upgrade_tree(node, members)
    with ZipFile(changed := BytesIO(), "w") as copy:
        for name, member in (members | {"schema.json": json.dumps(nodes[0]).encode()}).items():
            copy.writestr(name, member)
    return changed.getvalue()


def _upgrade_tree(node: Node, members: dict[str, bytes]) -> None:
    """A tree of scikit-learn 1.9 is one of 1.10 in which no feature holds categories."""
    arguments = node["__reduce__"]["args"]["content"]
    width = int(arguments[0]["content"])
    if (counts := f"no-categories-{width}.npy") not in members:
        members[counts] = _saved(np.full(width, -1, dtype=np.intp))
    arguments.append(ARRAY_NODE | {"type": "numpy", "file": counts})

    name = node["content"]["content"]["nodes"]["file"]
    old = np.load(BytesIO(members[name]), allow_pickle=False)
    new = np.zeros(len(old), NODE_DTYPE)
    for field in old.dtype.names:
        new[field] = old[field]
    new["split_kind"] = np.where(old["left_child"] < 0, -1, 0)
    members[name] = _saved(new)


def _saved(array: NDArray[Any]) -> bytes:
    np.save(file := BytesIO(), array)
    return file.getvalue()


def _nodes(schema: Any) -> Iterator[Node]:
    waiting = [schema]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            if "__loader__" in item:
                yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
