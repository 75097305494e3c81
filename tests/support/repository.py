"""A real git repository."""

import os
import subprocess
from textwrap import dedent

_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
_IDENTITY = ("-c", "user.name=data-team", "-c", "user.email=data-team@example.com")


class Repo:
    def __init__(self, folder, *, clone=None, depth=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        if clone:
            shallow = [f"--depth={depth}", "--no-single-branch"] if depth else []
            self.git("clone", *shallow, clone.folder.as_uri(), ".")
        else:
            self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *_IDENTITY, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | _ENVIRONMENT,
            capture_output=True,
            errors="replace",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Write each file's text or bytes. None deletes it."""
        for name, content in files.items():
            path = self.folder / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(
                    content if isinstance(content, bytes) else dedent(content).encode()
                )

    def commit(self, files=None, *, branch=None):
        """Commit everything, on a new branch if one is named, and give the commit."""
        if branch:
            self.git("switch", "-C", branch)
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")
