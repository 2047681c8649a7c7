"""One walk through the page in Firefox. `test_report_page.py` has the details, in Chromium."""

import shutil

import pytest

from metareason import cli
from support.firefox import firefox
from support.folders import write_run
from support.serving import wait_until

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ESCAPE, RIGHT = "\ue00c", "\ue014"


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_filters_links_history_and_formulas(tmp_path):
    problem = r"$$\frac{1}{2} + " + " + ".join(map(str, range(100))) + "$$"
    runs = [
        write_run(tmp_path / name, [{"problem": problem, "outcome": outcome}, "R", rest], program=name)
        for name, outcome, rest in [("cot", "right", "W"), ("com", "wrong", "R")]
    ]
    assert cli.run(["report", *map(str, runs), "--html", str(tmp_path / "report.html")]) == 0
    with firefox(FIREFOX, tmp_path / "profile") as page:

        def of(selector, what="textContent"):
            return page.evaluate(f"document.querySelector('{selector}').{what}")

        page.send("Navigate", url=(tmp_path / "report.html").as_uri())
        page.click("option[value=wrong]")
        assert of("#count") == "1 to 2 of 2"
        page.click("#list a")
        page.send("Refresh")
        assert (of("[aria-current]"), of("[name=show]", "value")) == ("✕ com", "wrong")
        above, below = (of(f".question mfrac > :{end}-child", "getBoundingClientRect().y") for end in ("first", "last"))
        assert above < below
        assert of(".question mfrac", "getBoundingClientRect().x") >= of(".question", "getBoundingClientRect().x")
        assert of(".question", "scrollWidth") > of(".question", "clientWidth")
        page.press(RIGHT)
        assert of("[aria-current]") == "✕ cot"
        page.press(ESCAPE)
        wait_until(lambda: not of("dialog", "open"))
        assert page.evaluate("document.activeElement.textContent") == "3"
        page.evaluate("history.go(-3)")
        wait_until(lambda: of("#count") == "1 to 3 of 3")
        assert of("[name=show]", "value") == ""
