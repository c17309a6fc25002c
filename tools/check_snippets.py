"""Compiles the code in the docs, runs their whole programs, and follows the tutorial.

Usage: python tools/check_snippets.py BUILD_FOLDER

A C++ block with `main` is a program. Any other is a fragment, which sees the earlier fragments
of its page and the names in tests/docs/context.hpp.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*$", re.MULTILINE)

FORTRAN_FRAME = """subroutine fragment(model, status, n, atoms, pairs)
use glia
type(glia_model) :: model
integer :: status, n, atoms, pairs
block
{}end block
end subroutine
"""


@dataclass
class Block:
    language: str
    title: str | None
    text: str
    place: str

    def is_program(self) -> bool:
        return "int main(" in self.text


def blocks_of(page: Path) -> Iterator[Block]:
    text = page.read_text()
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start(3)) + 1
        yield Block(found[1], found[2], found[3], f'#line {line} "{page}"\n')


def fragments_of(pages: list[Path]) -> str:
    """One function for each page, in which each fragment opens a further scope."""
    includes, functions = [], []
    for number, page in enumerate(pages):
        blocks = [b for b in blocks_of(page) if b.language == "cpp" and not b.is_program()]
        includes += [line + "\n" for block in blocks for line in INCLUDE.findall(block.text)]
        body = "".join("{\n" + block.place + INCLUDE.sub("", block.text) for block in blocks)
        functions.append(f"void page_{number}() {{\n{body}{'}' * len(blocks)}}}\n")
    return "".join(includes) + '#include "context.hpp"\n' + "".join(functions)


def main() -> None:
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    with tempfile.TemporaryDirectory() as scratch:
        folder, prefix = Path(scratch), f"{scratch}/glia"
        subprocess.run(["cmake", "--install", sys.argv[1], "--prefix", prefix], check=True)
        library = next(Path(prefix).rglob("libglia.so")).parent
        environment = os.environ | {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{library}/pkgconfig",
            "LD_LIBRARY_PATH": str(library),
        }

        def run(commands: str) -> None:
            subprocess.run(["bash", "-exc", commands], cwd=folder, env=environment, check=True)

        (folder / "fragments.cpp").write_text(fragments_of(pages))
        includes = f"-I{prefix}/include -I'{ROOT}/tests/docs'"
        run(f"mpicxx -std=c++20 -fsyntax-only {includes} fragments.cpp")
        for block in (block for page in pages for block in blocks_of(page)):
            if block.language == "cpp" and block.is_program():
                (folder / "main.cpp").write_text(block.place + block.text)
                run("mpicxx -std=c++20 main.cpp $(pkg-config --cflags --libs glia-mpi) && ./a.out")
            elif block.language == "c":
                (folder / "part.c").write_text(block.place + block.text)
                run("cc -fsyntax-only part.c $(pkg-config --cflags glia)")
            elif block.language == "fortran" and not block.title:
                (folder / "part.f90").write_text(FORTRAN_FRAME.format(block.text))
                run("gfortran -fsyntax-only part.f90 $(pkg-config --cflags glia-fortran)")
        for block in blocks_of(ROOT / "docs/tutorial.md"):
            if block.title:
                (folder / block.title).write_text(block.text)
            else:
                run(block.text)


if __name__ == "__main__":
    main()
