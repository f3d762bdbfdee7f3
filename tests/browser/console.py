"""Uses the console and the API explorer in headless Chromium, as an operator would.

console.py URL ADMIN_KEY HOSTILE_TEXT, against the locks that tests/it/browser.rs sets up.
SCREENSHOT names a file for the picture in the README.
"""

import os
import shutil
import sys

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.ui import WebDriverWait

url, key, hostile = sys.argv[1:]
options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ("headless", "no-sandbox", "no-proxy-server", "disable-dev-shm-usage"):
    options.add_argument(flag)
# No name resolves, so the pages can load nothing from outside.
options.add_argument("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
options.add_argument("window-size=1060,900")
options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
service = webdriver.ChromeService(shutil.which("chromedriver"))


def find(selector):
    return browser.find_element("css selector", selector)


def until(condition):
    wait = WebDriverWait(browser, 30, 0.1, [StaleElementReferenceException])
    wait.until(lambda _: condition())


def shows(selector, text):
    until(lambda: text in find(selector).text)


def narrow_to(prefix, count):
    find("#prefix").clear()
    find("#prefix").send_keys(prefix)
    until(lambda: len(browser.find_elements("css selector", "article")) == count)


with webdriver.Chrome(options, service) as browser:
    browser.get(url)
    shows("#health", "Store answers: redis")
    shows("#key-form", "needs a key")
    find("#key").send_keys("wrong\n")
    shows("#key-error", "does not know that key")
    find("#key").send_keys(f"{key}\n")

    shows("#locks", hostile)
    assert browser.find_elements("css selector", "#locks img") == []

    narrow_to("billing:", 3)
    shows("#locks", "2. web-3:4410")
    bar = find("progress")
    assert 0 < bar.get_property("value") < bar.get_property("max")
    find("#once-lock").send_keys("billing:nightly-report")
    find("#once-id").send_keys("2026-12-24\n")
    shows("#once-answer", "Done by web-2:3877")
    if "SCREENSHOT" in os.environ:
        browser.save_screenshot(os.environ["SCREENSHOT"])

    narrow_to("<", 1)
    find(".holder button").click()
    shows("#revoke-what", hostile)
    find("#cancel").click()
    assert "revoked" not in find("#locks").text
    find(".holder button").click()
    find("#confirm").click()
    shows("#locks", "revoked")

    shows("#servers", "running")

    browser.get(f"{url}/jobs")
    shows("#jobs", hostile)
    names = [name.text for name in browser.find_elements("css selector", "h3")]
    assert names == ["zoo:overdue", "zoo:failed", "billing:nightly-report"], names
    assert browser.find_elements("css selector", "#jobs img") == []
    assert "attempt 1" in find(".run.failed").get_attribute("title")
    if "SCREENSHOT" in os.environ:
        browser.save_screenshot(os.environ["SCREENSHOT"].replace(".png", "-jobs.png"))
    narrow_to("billing:", 1)
    assert len(browser.find_elements("css selector", ".run")) == 2
    for action, effect in [
        ("pause", "Paused until"),
        ("resume", "Pause…"),
        ("cancel", "cancelled"),
    ]:
        until(lambda: not find("#change").is_displayed())
        until(lambda action=action: find(f"button.{action}").click() is None)
        find("#confirm").click()
        shows("#jobs", effect)

    browser.get(f"{url}/docs")
    shows("body", "Take a lock")
    complaints = [line for line in browser.get_log("browser") if "401" not in line["message"]]
    assert complaints == [], complaints
