"""An earlier release, installed from git history beside today's code."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from tests.broker.jvm import CACHE
from tests.needs import missing

ROOT = Path(__file__).parents[2]
COMPILING_S = 400  # which a release's first use of its kernels may take on a busy machine

# `carousel` from the folder in the first argument. As it ends, it says what files it was made of.
LAUNCHER = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
try:
    runpy.run_module("stream", run_name="__main__")
finally:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "stream":
            print("ran", module.__file__, file=sys.stderr)
"""


class Release:
    """`program` is that commit's `carousel` command. It runs on today's dependencies."""

    def __init__(self, commit):
        self.commit, self.folder = commit, CACHE / f"release-{commit}"
        self.program = [sys.executable, "-c", LAUNCHER, str(self.folder)]
        if not shutil.which("git") or _git("cat-file", "-e", commit, check=False).returncode:
            missing(f"commit {commit} in git's history (git fetch --unshallow)")
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(CACHE / "release.lock"):
            if not self.folder.exists():
                self._install()

    def run(self, deployment, *arguments):
        """Run one of its commands, which must succeed."""
        done = deployment.start(*arguments, program=self.program)
        assert done.popen.wait(120) == 0 and self.ran(done), done.log

    def ran(self, process):
        """Whether every module of a process that has ended was that commit's, byte for byte."""
        files = [Path(path) for path in re.findall(r"^ran (.*)", process.log, re.M)]
        if not files or not all(file.is_relative_to(self.folder) for file in files):
            return False
        committed = [f"{self.commit}:{file.relative_to(self.folder)}" for file in files]
        found = _git("hash-object", "--no-filters", *files).stdout
        return found == _git("rev-parse", *committed).stdout

    def _install(self):
        with TemporaryDirectory(dir=CACHE) as scratch:
            source, target = Path(scratch, "source.tar.gz"), Path(scratch, "installed")
            _git("-c", "core.autocrlf=false", "archive", "--prefix=src/", "-o", source, self.commit)
            install = ["pip", "install", "--quiet", "--no-deps", "--target", target, source]
            subprocess.run([sys.executable, "-m", *install], check=True)
            target.rename(self.folder)


def _git(*arguments, check=True):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=check)
