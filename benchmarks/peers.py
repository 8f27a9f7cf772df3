"""Run other libraries in an environment of their own, since pyDVL needs numpy 1."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".venv-peers"
PACKAGES = [
    "torch>=2.13,<2.14",
    "pydvl[influence]==0.10.*",
    "pysubgroup==0.9.*",
    "aif360==0.6.*",
    "scikit-learn",
]


def run_peer(script, request):
    """The script reads the request as JSON, and prints its answer as JSON."""
    command = [_python(), "-W", "ignore", Path(__file__).with_name(script)]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


@cache
def _python():
    if not FOLDER.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
    install = [FOLDER / "bin/python", "-m", "pip", "install", "--quiet", *PACKAGES]
    subprocess.run(install, check=True, stdout=sys.stderr)
    return FOLDER / "bin/python"
