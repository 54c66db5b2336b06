"""Every route of the daemon, read from where it is declared, so that no walk can leave a new one out."""

import json
import re

from lab.airlock import ROOT

_SERVER = ROOT / "src/server"
# These two give the least role for each "METHOD PATH".
REST = {
    f"{method.upper()} {path}": operation["x-role"]
    for path, item in json.loads((ROOT / "src/api/openapi.json").read_text())["paths"].items()
    for method, operation in item.items()
}
E2B = {
    f"{method} {path}": "none" if role == "NoKey" else role.lower()
    for method, path, role in re.findall(
        r'\{"([A-Z]+)",\s+"(/[^"]*)",\s+k(\w+),', (_SERVER / "e2b/adapter.cpp").read_text()
    )
}
ENVD = re.findall(r'\{"([A-Z]+ /[^"]*)",\s+\{', (_SERVER / "e2b/envd/envd.cpp").read_text())
