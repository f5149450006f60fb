#!/usr/bin/env python3
"""Runs clang-tidy in parallel, skipping each file that was found clean before.

A clean verdict is an empty file in the cache, named by a hash of what decided it: the source, the
project headers that it reaches, the flags, the configuration and the tool's version. The clone's
path is no part of that, so clones share their verdicts.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from includes import ROOT, with_includes

TOOL = "clang-tidy-19"


def verdict_name(source: Path, command: str, version: str, root: Path = ROOT) -> str:
    parts = [version, command.replace(str(root), "")]
    for file in [root / ".clang-tidy", *sorted(with_includes(source, root))]:
        parts += [str(file.relative_to(root)), file.read_text(encoding="utf-8")]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def compile_commands(build: Path) -> dict[Path, str]:
    """The command for each of the project's own sources."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    folders = [ROOT / folder for folder in ("src", "tests", "python")]
    return {
        source: command
        for source, command in commands.items()
        if any(source.is_relative_to(folder) for folder in folders)
    }


def tool_version() -> str:
    report = subprocess.check_output([TOOL, "--version"], text=True)
    return next(line for line in report.splitlines() if "version" in line)


def is_clean(source: Path, build: Path, verdict: Path) -> bool:
    command = [TOOL, "--quiet", f"-p={build}", "--extra-arg=-w", str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    verdict.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs clang-tidy on the files that changed.")
    parser.add_argument("files", nargs="*", type=Path, help="sources or headers (default: all)")
    parser.add_argument("-p", "--build", type=Path, default=ROOT / "build/default")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    if not (args.build / "compile_commands.json").is_file():
        parser.error(f"{args.build} has no compile_commands.json: run `cmake --preset default`")
    commands = compile_commands(args.build)
    reach = {source: with_includes(source) for source in commands}
    wanted = {file.resolve() for file in args.files} or set(commands)
    if strays := wanted.difference(*reach.values()):
        parser.error(f"no source in the build is, or includes, {min(strays)}")

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait-dev/tidy"
    cache.mkdir(parents=True, exist_ok=True)
    version = tool_version()
    verdicts = {
        source: cache / verdict_name(source, command, version)
        for source, command in commands.items()
        if reach[source] & wanted
    }
    stale = [source for source, verdict in verdicts.items() if not verdict.exists()]
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(pool.map(lambda source: is_clean(source, args.build, verdicts[source]), stale))
    print(
        f"clang-tidy: {len(stale)} checked, {len(verdicts) - len(stale)} known to be clean, "
        f"{clean.count(False)} with findings"
    )
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
