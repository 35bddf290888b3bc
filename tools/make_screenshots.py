"""Remakes the screenshots: the demo's comparison in the workbench, in each language, and the example's sweep.

It needs Chromium on the PATH, and a Chinese font such as Noto Sans CJK.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1] / "docs"
CHIDU = [sys.executable, "-m", "chidu"]
LANGUAGES = ("en", "zh")
WIDTH = 1160


@contextlib.contextmanager
def workbench_with_the_demo() -> Iterator[str]:
    """Gives its address. The store is a new one, so that the pictures show nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        here = {"cwd": folder, "env": os.environ | {"CHIDU_DB": "demo.db"}}
        for language in LANGUAGES:
            subprocess.run([*CHIDU, "demo", "--lang", language], stdout=subprocess.DEVNULL, check=True, **here)
        shutil.copytree(DOCS.parent / "examples/sweep", folder, dirs_exist_ok=True)
        subprocess.run([*CHIDU, "sweep", "--name", "tuning"], stdout=subprocess.DEVNULL, check=True, **here)
        with subprocess.Popen([*CHIDU, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True, **here) as server:
            try:
                yield re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            finally:
                server.terminate()


def main() -> None:
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("Chromium is not on the PATH.")
    with workbench_with_the_demo() as url, sync_playwright() as playwright:
        # Grey edges on letters compress better than coloured ones, and survive being scaled.
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-lcd-text"])
        for language in LANGUAGES:
            page = browser.new_page(viewport={"width": WIDTH, "height": 1200}, color_scheme="light")
            runs = f"baseline=chidu-demo-{language}-v1&candidate=chidu-demo-{language}-v2"
            page.goto(f"{url}/compare?{runs}&lang={language}")
            first_case = page.locator("article").first.bounding_box()
            down_to_it = {"x": 0, "y": 0, "width": WIDTH, "height": first_case["y"] + first_case["height"] + 10}
            page.screenshot(path=(file := DOCS / f"comparison.{language}.png"), clip=down_to_it)
            print(f"{file.name}: {file.stat().st_size // 1000} kB")
        page.goto(f"{url}/leaderboard?sweep=tuning&lang=en")
        above_the_cases = {"x": 0, "y": 0, "width": WIDTH, "height": page.locator("#cases").bounding_box()["y"] - 8}
        page.screenshot(path=DOCS / "sweep.png", clip=above_the_cases, full_page=True)


if __name__ == "__main__":
    main()
