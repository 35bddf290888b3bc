"""Starting and steering tools/stand_in_judge.py."""

import contextlib
import json
import subprocess
import sys
import urllib.request
from collections import Counter
from pathlib import Path

import chidu

TOOLS = Path(__file__).parents[1] / "tools"


class StandIn:
    def __init__(self, url):
        self.url = url
        self.flags = ["--judge", "stand-in", "--judge-base-url", url]

    @classmethod
    @contextlib.contextmanager
    def running(cls, *flags):
        command = [sys.executable, TOOLS / "stand_in_judge.py", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield cls(process.stdout.readline().strip())
            finally:
                process.kill()

    def judge(self, model="stand-in", **settings):
        return chidu.LLMJudge(model, base_url=self.url, **settings)

    def set(self, **settings):
        """Also clears the counts."""
        self._call("/control", json.dumps({"record": True, "retry_after": 0.01, **settings}).encode())

    @property
    def counts(self):
        return Counter({name: count for name, count in self._call("/stats").items() if name != "log"})

    @property
    def log(self):
        return self._call("/stats")["log"]

    def _call(self, path, body=None):
        with urllib.request.urlopen(self.url.removesuffix("/v1") + path, body) as reply:
            return json.load(reply)
