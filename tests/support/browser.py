"""Debian's Chromium, which reaches nothing but files and loopback."""

import os
import shutil
import sys

SKIPPED = 77


def open_browser():
    try:
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service
    except ImportError:
        sys.exit(SKIPPED)
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        sys.exit(SKIPPED)
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's sandbox does not start as root, or in most containers.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-gpu",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
                 "--window-size=1280,800", f"--user-data-dir={os.getcwd()}/profile"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
