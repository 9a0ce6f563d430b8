"""Headless Chromium, signed in to a gateway's console."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

DESK = "tests.support.apps.desk:runtime"
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 740}


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=["--no-proxy-server"])


def sign_in(page, token, name=""):
    page.goto("/console")
    page.get_by_label("Token").fill(token)
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/console")
