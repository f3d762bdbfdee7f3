"""Uses the console and the API explorer in headless Chromium, as an operator would.

tests/it/browser.rs sets up the servers, and gives the arguments. If SCREENSHOTS names a
folder, a picture of each page goes there.
"""

import base64
import json
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

axe, url, unused_url, cut_off_url, recovering_url, key, read_key = sys.argv[1:]
HOSTILE = "<img src=x onerror=alert(1)>"
options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ("headless", "no-sandbox", "no-proxy-server", "disable-dev-shm-usage"):
    options.add_argument(flag)
# No name resolves, so the pages can load nothing from outside.
options.add_argument("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
service = webdriver.ChromeService(shutil.which("chromedriver"))

SERIOUS = """axe.run({ resultTypes: ["violations"] }).then((found) => found.violations
    .filter((one) => ["serious", "critical"].includes(one.impact))
    .map((one) => [one.id, one.nodes[0].html, one.nodes[0].failureSummary]))"""
# A name that wraps at every few letters is far higher than it is wide.
SQUEEZED = """return [...document.querySelectorAll("#view .name")]
    .map((name) => name.getBoundingClientRect())
    .some((box) => box.height > 50 && box.width < 150)"""


def find(selector):
    return browser.find_element("css selector", selector)


def until(condition):
    wait = WebDriverWait(browser, 40, 0.1, [NoSuchElementException, StaleElementReferenceException])
    wait.until(lambda _: condition(), find("body").text)


def shows(*texts, within="main"):
    until(lambda: all(text in find(within).text for text in texts))


def count(selector):
    return len(browser.find_elements("css selector", selector))


def click(selector):
    until(lambda: find(selector).click() is None)


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def tab_to(text):
    for _ in range(40):
        press(Keys.TAB)
        if browser.switch_to.active_element.text == text:
            return press(Keys.ENTER)
    raise AssertionError(f"the keyboard does not reach {text}")


def act(label, **fields):
    click(f"[data-action='{label}']")
    for name, value in fields.items():
        find(f"dialog [name={name}]").send_keys(value)
    find("#confirm").click()
    until(lambda: count("dialog") == 0)


def emulate(width, scheme):
    size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def photograph(name, width):
    height = min(browser.execute_script("return document.documentElement.scrollHeight"), 1600)
    clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
    shot = {"clip": clip, "captureBeyondViewport": True}
    data = browser.execute_cdp_cmd("Page.captureScreenshot", shot)["data"]
    Path(os.environ["SCREENSHOTS"], f"{name}.png").write_bytes(base64.b64decode(data))


def inspect(name):
    """Checks the page on show, on a phone in the dark and at a desk in the light."""
    assert count("main img") == 0, name
    browser.execute_cdp_cmd("Runtime.evaluate", {"expression": Path(axe).read_text()})
    for look, width, scheme in [("phone", 375, "dark"), ("desk", 1200, "light")]:
        emulate(width, scheme)
        if "SCREENSHOTS" in os.environ:
            photograph(f"{name}-{look}", width)
        findings = browser.execute_script(f"return {SERIOUS}")
        assert findings == [], (name, look, findings)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width, name
        assert not browser.execute_script(SQUEEZED), name


def visit(address, name, *texts):
    browser.get(address)
    shows(*texts)
    inspect(name)


def with_nothing_or_no_store():
    visit(unused_url, "empty-overview", "Nothing needs a person", "Nothing has run")
    for view, text in [
        ("runs", "No run is remembered"),
        ("jobs", "There are no jobs yet"),
        ("locks", "No lock is held"),
        ("freezes", "Nothing is frozen"),
        ("job?name=new", "Nothing is on record"),
    ]:
        visit(f"{unused_url}/{view}", f"empty-{view.split('?')[0]}", text)
    visit(cut_off_url, "down-overview", "No lock can be taken", "Redis at 127.0.0.1")
    shows("Store down", within="#health")
    visit(f"{cut_off_url}/jobs", "down-jobs", "The store is unavailable")


def during_a_recovery():
    visit(recovering_url, "recovery-overview", "needs a person", "leasehold recover --force")
    visit(f"{recovering_url}/servers", "recovery-servers", "The recovery awaits", "Give up on them")
    shows("Recovering", within="#health")
    act("Give up on them")
    until(lambda: count("[data-action='Give up on them']") == 0)


def post(path, **fields):
    with build_opener(ProxyHandler({})).open(
        unused_url + path, json.dumps(fields).encode()
    ) as reply:
        return json.load(reply)


def hostile_text_stays_text():
    lock, texts = f"/v1/locks/{quote(HOSTILE)}", {"owner": HOSTILE, "note": HOSTILE}
    token = post(f"{lock}/acquire", once=HOSTILE, **texts)["token"]
    post(f"{lock}/release", token=token, outcome="failed", output=HOSTILE)
    post(f"{lock}/acquire", ttl_ms=900_000, **texts)
    post("/v1/pauses", prefix=HOSTILE, note=HOSTILE)
    for view in ("", "runs", "jobs", "locks", "freezes", f"job?name={quote(HOSTILE)}"):
        browser.get(f"{unused_url}/{view}")
        shows(HOSTILE, within="#view")
        assert count("img") == 0, view
    shows(HOSTILE, within="#output")
    inspect("hostile")
    click("[data-action=Revoke]")
    inspect("dialog")
    find("#back").click()
    assert "revoked" not in find("#view").text
    act("Revoke")
    shows("revoked")


def what_failed_last_night():
    visit(url, "key", "needs a key")
    press("wrong", Keys.ENTER)
    shows("does not know that key")
    press(key, Keys.ENTER)
    shows("need a person", "backup:db", "exit status 1", "mail:digest", within="#verdict")
    shows("The key old-ci expires", "year-end freeze", "exit status 137", " h ago")
    shows("Store healthy", within="#health")
    assert count(".lane .mark") > 20
    inspect("overview")
    click("#verdict a.button[href*=backup]")
    shows("connection refused", "echo backup:db", "in Europe/Berlin time", "web-1:2093")
    shows("Times are in America/New_York", within="footer")
    inspect("job")

    visit(f"{url}/runs", "runs", "search:reindex", "missed")
    Select(find("#outcome")).select_by_visible_text("Went wrong")
    find("#prefix").send_keys("search:")
    until(lambda: count("tbody tr") == 1)
    browser.refresh()
    until(lambda: count("tbody tr") == 1)
    click("tbody a")
    shows("Killed", within="#output")


def jobs_and_locks():
    visit(f"{url}/jobs?prefix=b", "jobs", "Scheduled", "backup:db")
    browser.get(f"{url}/jobs")
    shows("Scheduled", "One-off IDs", "batch-7", "tenant:export-000")
    click(".pager a")
    shows("tenant:export-099", "not run yet")
    assert count(".badge.good") == count("#health .good")
    browser.back()
    shows("backup:db")

    visit(f"{url}/locks", "locks", "billing:exports", "and 1 more")
    find("#go-name").send_keys("deploy:web", Keys.ENTER)
    shows("frozen", "year-end freeze", "Set by operator", "v1.4.14")
    inspect("lock")

    visit(f"{url}/job?name=billing:nightly-report", "running", "In line", "web-3:4410")
    act("Run now")
    act("Freeze", note="database move")
    shows("This name is frozen", "database move")
    act("Lift the freeze")
    act("Cancel the run")
    shows("cancelled")
    find("[name=once]").send_keys("2026-12-25", Keys.ENTER)
    shows("It will not run again until", within="#once-answer")


def freezes_by_keyboard_and_servers():
    browser.get(f"{url}/locks")
    shows("billing:exports")
    tab_to("Freezes")
    shows("year-end freeze")
    tab_to("Set a freeze…")
    press("staging:", Keys.ENTER)
    shows("staging:")
    inspect("freezes")
    act("Lift the freeze")
    until(lambda: "year-end freeze" not in find("main").text)
    visit(f"{url}/servers", "servers", "One Redis", "in sync")


def a_reader_can_change_nothing():
    find("#forget-key").click()
    shows("needs a key")
    press(read_key, Keys.ENTER)
    shows("Only an admin's key can list")
    for view, text in [("job?name=backup:db", "exit status 1"), ("freezes", "staging:")]:
        browser.get(f"{url}/{view}")
        shows(text)
        assert count("[data-action], #output") == 0 and "echo" not in find("main").text


with webdriver.Chrome(options, service) as browser:
    emulate(1200, "light")
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "America/New_York"})
    with_nothing_or_no_store()
    during_a_recovery()
    hostile_text_stays_text()
    what_failed_last_night()
    jobs_and_locks()
    freezes_by_keyboard_and_servers()
    a_reader_can_change_nothing()
    browser.get(f"{url}/docs")
    shows("Take a lock", within="body")
    complaints = [line for line in browser.get_log("browser") if line["source"] != "network"]
    assert complaints == [], complaints
