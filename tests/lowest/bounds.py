"""Print, as pip constraints, the lowest version of each dependency that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
for requirement in project["project"]["dependencies"]:
    bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)[^;]*(;.*)?", requirement)
    if not bound:
        sys.exit(f"pyproject.toml: write {requirement} with its lower bound first, as name>=1.2.")
    print(f"{bound[1]}=={bound[2]}{bound[3] or ''}")
