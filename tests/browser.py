"""Opens a page in headless Chromium, which can reach no network."""

import shutil
import subprocess
from html.parser import HTMLParser

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Page(HTMLParser):
    """The document once its scripts have run."""

    def __init__(self, markup, console):
        super().__init__()
        self.elements, self.text, self.console = [], "", console
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data if not self.cdata_elem or self.cdata_elem == "title" else ""

    def all(self, tag, kind=None):
        return [
            attributes
            for name, attributes in self.elements
            if name == tag and (kind is None or kind in attributes.get("class", "").split())
        ]


def open_page(path):
    """Also leaves a screenshot beside it."""
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    command = [
        *[chromium, "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", *OFFLINE],
        *[f"--user-data-dir={path.parent / 'browser'}", "--window-size=1100,2400", "--dump-dom"],
        *[f"--screenshot={path.with_suffix('.png')}", path.as_uri()],
    ]
    environment = {"HOME": str(path.parent), "PATH": "/usr/bin:/bin"}  # and no preloaded sanitizer
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300, env=environment)
    return Page(done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line])
