"""Regenerates report.png from the default demo scenario. Requires chromium on PATH."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.report.html import render_report

WIDTH_PIXELS = 900

evidence = simulate_evidence(next(iter(SCENARIOS.values())), datetime(2027, 1, 2, 14, 50, tzinfo=UTC))
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
    )
    tab = browser.new_page(viewport={"width": WIDTH_PIXELS, "height": 800}, offline=True)
    tab.set_content(render_report(diagnose_table(evidence), [evidence]))
    charts = tab.locator(".card").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH_PIXELS, "height": charts["y"] + charts["height"] + 24}
    tab.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=clip)
