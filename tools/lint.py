"""Lint the files given, or all of them. `./dev lint` runs this.

clang-tidy takes seconds a file, so each clean result is remembered in the user's cache under a
hash of all that it depends on. An unchanged file is not linted again, in any checkout. Most of
those seconds go to MLIR's headers, so files that are compiled as a group are linted as one.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from tools.layers import violations

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pliant", "clang-tidy")
TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
#: CMake's Ninja target for all that must exist before the compiler's files compile.
GENERATED_HEADERS = "cmake_object_order_depends_target_PliantCompiler"


def run(*command: str | Path) -> bool:
    """Show what a command prints only if it fails."""
    process = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if process.returncode != 0:
        print(process.stdout, end="", flush=True)
    return process.returncode == 0


@cache
def includes(file: Path) -> list[Path]:
    """The headers of ours, written or generated, that `file` names."""
    names = re.findall(r'^#include ["<](.+)[">]', file.read_text(), flags=re.MULTILINE)
    directories = [file.parent, ROOT, ROOT / "build", ROOT / "runtime/include"]
    return [path for name in names for place in directories if (path := place / name).is_file()]


def sources_of(file: Path) -> list[Path]:
    """`file` and all that it includes, directly or not."""
    found = [file]
    for source in found:
        found += [header for header in dict.fromkeys(includes(source)) if header not in found]
    return found


def flags_of(command: str) -> list[str]:
    """A compile command's flags, less the `-Xclang` pairs that bring the precompiled header.

    clang-tidy would walk all of that header for every file, and miss what a file forgot to include.
    """
    words = shlex.split(command)
    pairs = pairwise(words[: words.index("-o")])
    return [word for before, word in pairs if "-Xclang" not in (before, word)]


def members_of(unit: Path) -> list[Path]:
    """The sources that are compiled as `unit`: see cmake/Unity.cmake."""
    return (
        [file.resolve() for file in dict.fromkeys(includes(unit))]
        if unit.parent.name == "Unity"
        else [unit]
    )


class Group(NamedTuple):
    files: list[Path]
    flags: list[str]


def stamp_of(file: Path, flags: list[str], version: str) -> Path:
    """What exists in the cache once `file` has been found clean."""
    digest = hashlib.sha256(" ".join([version, *flags]).replace(str(ROOT), "").encode())
    for source in [ROOT / ".clang-tidy", *sources_of(file)]:
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    return CACHE / digest.hexdigest()


def are_clean_together(files: list[Path], flags: list[str]) -> bool:
    """Their text is joined, because the checks for what is unused pass over included files."""
    with tempfile.NamedTemporaryFile(suffix=".cpp") as joined:
        Path(joined.name).write_bytes(b"".join(map(Path.read_bytes, files)))
        # Joined files repeat each other's includes.
        command = [*TIDY, "--checks=-readability-duplicate-include", joined.name, "--", *flags]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def tidy(group: Group, version: str) -> bool:
    stamps = {file: stamp_of(file, group.flags, version) for file in group.files}
    stale = [file for file, stamp in stamps.items() if not stamp.exists()]
    # Only a file that is linted alone gives messages with its own name and lines.
    if len(stale) > 1 and are_clean_together(stale, group.flags):
        clean = stale
    else:
        clean = [file for file in stale if run(*TIDY, file, "--", *group.flags)]
    for file in clean:
        stamps[file].touch()
    return clean == stale


def lint_cpp(files: list[Path]) -> bool:
    formatted = run("clang-format-22", "--dry-run", "-Werror", *files)
    # This also brings the compile commands up to date.
    if not run("ninja", "-C", "build", GENERATED_HEADERS):
        return False
    groups = [
        Group(members_of(Path(entry["file"]).resolve()), flags_of(entry["command"]))
        for entry in json.loads(Path("build/compile_commands.json").read_text())
    ]
    # A file that is compiled several times is linted once.
    homes = {file: group for group in groups for file in group.files}
    chosen = [file for file in files if file in homes]
    # A header is linted as part of a file that includes it.
    for header in (file for file in files if file.suffix == ".h"):
        candidates = [*chosen, header.with_suffix(".cpp"), *homes]
        user = next((it for it in candidates if it in homes and header in sources_of(it)), None)
        if user and user not in chosen:
            chosen.append(user)
    work = [Group([it for it in chosen if homes[it] is group], group.flags) for group in groups]

    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy-22", "--version"], text=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda group: tidy(group, version), work))
    return formatted and all(results)


def lint_python(files: list[Path]) -> bool:
    typed = [file for file in files if not file.is_relative_to(ROOT / "tests")]
    results = [
        run(sys.executable, "-m", "ruff", "check", *files),
        run(sys.executable, "-m", "ruff", "format", "--diff", *files),
        not typed or run(sys.executable, "-m", "mypy", *typed),
    ]
    return all(results)


def lint_layers(files: list[Path]) -> bool:
    found = violations(ROOT, files)
    for line in found:
        print(line)
    return not found


def sources_under(paths: list[str]) -> tuple[list[Path], list[Path]]:
    """The Python and the C++ files there that git does not ignore. No paths mean all."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output([*listing, *paths], text=True).split("\0")
    files = [ROOT / name for name in names if (ROOT / name).is_file()]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    return python, [file for file in files if file.suffix in (".c", ".cpp", ".h")]


def main() -> int:
    os.chdir(ROOT)
    if missing := [name for name in sys.argv[1:] if not Path(name).exists()]:
        print(f"lint: no such file: {' '.join(missing)}", file=sys.stderr)
        return 2
    python, cpp = sources_under(sys.argv[1:])
    # A cycle may pass through any file, and to read them all is quick.
    layered = lint_layers([*chain(*sources_under([]))])
    clean = all([layered, not python or lint_python(python), not cpp or lint_cpp(cpp)])
    print(f"lint: {len(python) + len(cpp)} files, {'clean' if clean else 'FAILED'}")
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main())
