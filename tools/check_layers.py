"""Checks that each folder in src/ includes only those above it in docs/architecture.md.

The command and the bindings may include only the public headers.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^\s*#\s*include [<"](.+?)[>"]', re.MULTILINE)


def read_table() -> tuple[dict[str, int], dict[str, str]]:
    """Gives the row of each folder, and the folder of each public header or folder of them."""
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Folders\n")[1]
    lines = [line for line in section.split("\n## ")[0].splitlines() if line.startswith("| ")]
    rows, owners = {}, {}
    row = 0
    for line in lines[1:]:
        level, folder, headers = (cell.strip(" `") for cell in line.split("|")[1:4])
        row = int(level or row)
        rows[folder] = row
        owners.update(dict.fromkeys(re.findall(r"[\w/]+", headers), folder))
    return rows, owners


def main() -> int:
    rows, owners = read_table()

    def folder_of(header: str) -> str | None:
        if not header.startswith("glia/"):
            return header.split("/")[0] if (ROOT / "src" / header).is_file() else None
        name = header.removeprefix("glia/").split(".")[0]
        return owners.get(name) or owners.get(name.split("/")[0])

    faults = []
    for top in ("src", "include", "cli", "bindings"):
        for path in sorted((ROOT / top).rglob("*.[ch]*")):
            name, inner = path.relative_to(ROOT), path.relative_to(ROOT / top).as_posix()
            headers = INCLUDE.findall(path.read_text())
            if top != "src":
                private = [h for h in headers if ".." in h or (ROOT / "src" / h).is_file()]
                faults += [f"{name} includes the private {header}" for header in private]
            own = folder_of(inner) if top in ("src", "include") else None
            if own is None or "/" not in inner:
                continue
            if own not in rows:
                faults.append(f"{name} is in a folder that docs/architecture.md lacks")
                continue
            for header in headers:
                used = folder_of(header)
                if used not in (None, own) and rows.get(used or "", sys.maxsize) >= rows[own]:
                    faults.append(f"{name} includes {header}, but {used} is not above {own}")
    print("\n".join(faults) or "The layers are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
