"""The page in a real browser."""

import re
import shutil

import pytest

from metareason import cli
from support.folders import write_run

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '</script><!--<script><img src="x" onerror="window.ran=1"><b>bold</b>&lt;'


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not found:
        pytest.skip("neither Chromium nor Chrome is installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser, tmp_path):
    """Open the report on some runs. It must load nothing else, and raise no error."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    file = tmp_path / "report.html"

    def open_report(*folders, at=""):
        assert cli.run(["report", *map(str, folders), "--html", str(file)]) == 0
        page.goto(file.as_uri() + at)
        return page

    yield open_report
    page.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def step(kind, text, *children, **fields):
    return {"kind": kind, "text": text, "children": children, **fields}


def test_a_tree_and_a_sequence_show_their_working(tmp_path, visit):
    tried = {"text": "6 * 7 = 41", "reason": "6 * 7 is 42.", "by": "code", "changed_by": "code", "repaired": True}
    chain = step("calculation", "6 * 7 = 42", step("solution", "Done.", answer="42"), rejected=[tried], verdict="code")
    tree = step("objective", "A product", step("concept", "Multiply", chain), step("concept", "Add"))
    code = "print(6 * 7)\n"
    sequence = [
        step("methodology", f"```python\n{code}```", name="Coding", reason="It is a sum.", code=code, output="42"),
        step("methodology", "So 42.", name="Conclusion"),
    ]
    problem = r"For $5 and $10, find $\frac{84}{2}$."
    page = visit(
        write_run(
            tmp_path / "a", [{"problem": problem, "steps": [tree], "votes": {"41": 1, "42": 2}}], program="mdtoc"
        ),
        write_run(tmp_path / "b", [{"problem": problem, "steps": sequence}], program="com"),
    )
    expect(page.locator(".plot circle:visible")).to_have_count(2)
    page.click("#list .posed")
    dialog = page.locator("dialog")
    expect(dialog.locator(".question")).to_contain_text("For $5 and $10, find")
    above, below = (part.bounding_box() for part in dialog.locator("mfrac mn").all())
    assert above["y"] + above["height"] <= below["y"]
    left, right = (concept.bounding_box() for concept in dialog.locator(".concept").all())
    assert left["y"] == right["y"]
    assert left["x"] < right["x"]
    expect(dialog.locator(".rejected")).to_have_text("corrected by code, and then held 6 * 7 = 41 6 * 7 is 42.")
    expect(dialog.locator(".vote b")).to_have_text(["2", "1"])

    dialog.get_by_role("link", name="com").click()
    expect(dialog.locator(".heading")).to_have_text(["Coding", "Conclusion"])
    expect(dialog.locator("pre")).to_have_text([code, "42"])
    expect(dialog.locator(".reason")).to_have_text("It is a sum.")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    page.click('#list [data-run="2"]')
    expect(dialog.locator("[aria-current]")).to_contain_text("com")


def test_separate_attempts_are_not_drawn_as_one_chain(tmp_path, visit):
    roots = [step("thought", "A", step("solution", "a")), step("thought", "B", step("solution", "b"))]
    page = visit(write_run(tmp_path / "a", [{"steps": roots}]), at="#problem-1")
    expect(page.locator(".step + .step .text")).to_have_text(["a", "b"])


def test_markup_stays_text_in_every_field(tmp_path, visit):
    fields = dict.fromkeys(["name", "reason", "code", "output", "error", "answer", "thinking"], MARKUP)
    tried = {"text": MARKUP, "reason": MARKUP, "by": "evaluator"}
    record = dict.fromkeys(["id", "problem", "gold", "subject", "level", "answer", "error", "stopped"], MARKUP) | {
        "votes": {MARKUP: 1},
        "scores": {MARKUP: 1},
        "usage": {"roles": {MARKUP: {}}},
        "steps": [step("methodology", "$\\text{<img src=x>}$ \x00", rejected=[tried], **fields)],
    }
    header = {"program": MARKUP, "data": MARKUP, "model": {"name": MARKUP}}
    page = visit(write_run(tmp_path / "a", [record], **header), at="#problem-1")
    expect(page.locator(".question")).to_have_text(MARKUP)
    expect(page.locator("dialog pre")).to_have_text([MARKUP] * 3)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("img, b:not(.vote b)")).to_have_count(0)
    page.click("#close")
    page.select_option("[name=subject]", MARKUP)
    expect(page.locator("#count")).to_have_text("1 to 1 of 1")


def test_a_thousand_problems_can_be_filtered_and_paged(tmp_path, visit):
    def records(wrong_every):
        return [
            {
                "problem": f"Find $x^{{{n}}}$ in case{n}.",
                "subject": "Odd" if n % 2 else "Even",
                "outcome": "right" if n % wrong_every else "wrong",
                "usage": {"prompt_tokens": n},
                "steps": [step("solution", "Working.")] * 3,
            }
            for n in range(1, 1001)
        ]

    page = visit(write_run(tmp_path / "a", records(5)), write_run(tmp_path / "b", records(10), program="com"))
    count, numbers = page.locator("#count"), page.locator("#list a")
    expect(count).to_have_text("1 to 25 of 1000")
    assert page.locator("body *:not(script)").count() < 2000
    page.click("#later")
    expect(numbers.first).to_have_text("26")
    page.select_option("[name=show]", "disagree")
    expect(count).to_have_text("1 to 25 of 100")
    page.select_option("[name=show]", "wrong")
    expect(count).to_have_text("1 to 25 of 200")
    page.select_option("[name=run]", label="com")
    expect(count).to_have_text("1 to 25 of 100")
    page.fill("[name=text]", "CASE10")
    page.select_option("[name=order]", "tokens")
    expect(numbers).to_have_text(["1000", "100", "10"])
    numbers.first.click()
    expect(page.locator(".question")).to_contain_text("case1000.")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".question")).to_contain_text("case100.")
    page.click("#close")
    page.select_option("[name=subject]", "Odd")
    expect(count).to_have_text("No problem matches.")


def test_a_deep_tree_and_a_long_word_fit_a_phone(tmp_path, visit):
    tree = step("solution", "Deepest")
    for _ in range(60):
        tree = step("calculation", "1 + 1 = 2", tree, step("failure", "cut off"))
    page = visit(write_run(tmp_path / "a", [{"problem": "x" * 5000, "steps": [tree]}]), at="#problem-1")
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".step")).to_have_count(121)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.fixture
def two_runs(tmp_path):
    """The first is wrong on problem 3, and the second on 2 and on 4 to 30."""
    tokens = [{"usage": {"prompt_tokens": n}, "outcome": "wrong"} for n in range(1000, 1027)]
    return write_run(tmp_path / "a", "RRW" + "R" * 27), write_run(tmp_path / "b", [*"RWR", *tokens], program="com")


def test_a_link_opens_the_same_view(two_runs, visit):
    page = visit(*two_runs)
    page.select_option("[name=run]", label="com")
    page.select_option("[name=show]", "wrong")
    page.get_by_role("link", name="Breakdown").click()
    page.click("#list .posed")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("[aria-current]")).to_contain_text("com")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#shown .eyebrow")).to_contain_text("Problem 4 ")
    page.keyboard.press("Escape")
    expect(page.locator("[name=run] :checked")).to_have_text("com")
    expect(page.locator("#count")).to_have_text("1 to 25 of 28")


def test_the_run_that_matches_the_filter_opens(two_runs, visit):
    page = visit(*two_runs)
    page.select_option("[name=show]", "wrong")
    page.click("#list a")
    for label in ("com", "cot", "com"):
        expect(page.locator("[aria-current]")).to_have_text(f"✕ {label}")
        page.keyboard.press("ArrowRight")


def test_history_and_focus_follow_the_view(two_runs, visit):
    page = visit(*two_runs)
    count, focused = page.locator("#count"), page.locator(":focus")
    page.select_option("[name=show]", "wrong")
    page.locator("[name=text]").press_sequentially("p29")
    expect(count).to_have_text("1 to 1 of 1")
    page.go_back()
    expect(page.locator("[name=text]")).to_have_value("")
    expect(count).to_have_text("1 to 25 of 29")
    page.go_back()
    expect(focused).to_have_attribute("name", "show")
    expect(focused).to_have_value("")
    expect(count).to_have_text("1 to 25 of 30")

    page.get_by_role("link", name="25", exact=True).press("Enter")
    page.get_by_role("link", name="com").press("Enter")
    expect(focused).to_contain_text("com")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    expect(count).to_have_text("26 to 30 of 30")
    expect(focused).to_have_text("26")
    page.go_back()
    expect(page.locator("dialog[open] .eyebrow")).to_contain_text("Problem 26 ")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.locator("#later").press("Enter")
    expect(focused).to_have_id("earlier")


def test_the_column_of_tokens_sorts_both_ways(two_runs, visit):
    page = visit(*two_runs, at="#?show=wrong&run=2&level=absent&page=99")
    for tokens, order in [("1,026", "descending"), ("0", "ascending"), ("0", "none")]:
        page.click("#sort")
        expect(page.locator(".tokens").first).to_have_text(tokens)
        expect(page.locator("[aria-sort]")).to_have_attribute("aria-sort", order)


def test_thinking_is_folded_away_and_a_reason_is_typeset(tmp_path, visit):
    tried = {"text": "2^10 = 20", "reason": r"$\frac{1}{2}$ is wrong.", "by": "code"}
    steps = [step("calculation", "Done.", thinking="Let me see.", rejected=[tried])]
    page = visit(write_run(tmp_path / "a", [{"steps": steps}]), at="#problem-1")
    expect(page.locator(".rejected mfrac")).to_be_visible()
    expect(page.locator(".tried")).to_have_text("2^10 = 20")
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.click("summary")
    expect(page.get_by_text("Let me see.")).to_be_visible()


def test_the_tally_explains_the_answer(tmp_path, visit):
    doubted = step("solution", "", answer="7.0", reason="It never uses the 3.")
    behind = {"answer": "5", "votes": {"7": 2, "5": 1}}
    cases = [
        (behind | {"steps": [doubted] * 2}, "5 1 chosen 7 2 2 doubted Another answer has more votes."),
        (behind | {"decision": "the reviewer chose"}, "The reviewer chose."),
        ({"best_guess": "5", "votes": {"5": 2}, "outcome": "no_answer"}, "5 2 best guess The program held"),
        ({"answer": "9", "votes": {"5": 2}}, "The answer is none of these"),
    ]
    page = visit(write_run(tmp_path / "a", [record for record, _ in cases]), at="#problem-1")
    for _, said in cases:
        expect(page.locator(".votes")).to_contain_text(said, use_inner_text=True)
        page.keyboard.press("ArrowRight")


def test_a_withdrawn_solution_is_labelled_on_its_card(tmp_path, visit):
    steps = [step("solution", "Second.", step("solution", "First.", answer="30"), answer="31")]
    page = visit(write_run(tmp_path / "a", [{"steps": steps}]), at="#problem-1")
    expect(page.locator(".withdrawn .heading")).to_have_text("withdrawn solution casts no vote")
    expect(page.locator(".answer")).to_have_text(["withdrawn answer 30", "answer 31"])
    expect(page.locator(".result")).not_to_contain_text("Confidence")


@pytest.fixture
def four_runs(tmp_path):
    outcomes = {"R": "right", "W": "wrong", "E": "error", "S": "unscored"}
    runs = {"cot": "WRRWWW", "self-consistency " * 2: "RWERRS", "mdtoc": "RRWWRR", "auto": "RRRRWR"}
    folders = []
    for number, (program, letters) in enumerate(runs.items()):
        fields = {"answer": "123456789 " * 5, "confidence": 0.5, "usage": {"prompt_tokens": 300 * 5**number}}
        records = [{"outcome": outcomes[letter], **fields} for letter in letters]
        folders.append(write_run(tmp_path / str(number), records, program=program.strip()))
    return folders


def test_won_and_lost_lead_to_those_problems(four_runs, visit):
    page = visit(*four_runs)
    links, numbers = page.locator("[data-label=Won] a, [data-label=Lost] a"), page.locator("#list a")
    listed = []
    for link in links.all():
        link.click()
        expect(numbers).to_have_count(int(link.inner_text()))
        expect(numbers.first).to_be_in_viewport()
        listed.append("".join(numbers.all_inner_texts()))
    assert listed == ["145", "23", "156", "3", "146", "2", "4", "23", "5", "34", "5"]
    page.reload()
    expect(page.locator("#filters :checked").filter(has_text=re.compile("auto|Lost|mdtoc"))).to_have_count(3)
    page.select_option("[name=show]", "disagree")
    expect(numbers).to_have_text(["3", "4", "5"])
    page.select_option("[name=show]", "right")
    expect(page.locator("[name=against]")).to_be_hidden()
    expect(numbers).to_have_count(5)


@pytest.mark.parametrize("width", [390, 1280])
def test_no_figure_of_four_runs_is_off_to_the_side(four_runs, visit, width):
    page = visit(*four_runs)
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.locator(".plot circle:visible")).to_have_count(4)
    hidden = page.locator("html, .scroll, .card").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")
    assert set(hidden) == {0}
    expect(page.locator(".tokens").first).to_be_visible()


def test_a_long_formula_scrolls_to_both_of_its_ends_on_a_phone(tmp_path, visit):
    formula = "$$" + " + ".join(map(str, range(100))) + "$$"
    record = {"problem": formula, "confidence": 0.5, "steps": [step("solution", formula)]}
    page = visit(write_run(tmp_path / "a", [record], program="long" * 30), at="#problem-1")
    page.set_viewport_size({"width": 360, "height": 800})
    for text in page.locator("dialog .text").all():
        expect(text.locator("mn").first).to_be_in_viewport(ratio=0.9)
        text.hover()
        page.mouse.wheel(9000, 0)
        expect(text.locator("mn").last).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".curve circle")).to_have_count(2)
    assert (
        page.evaluate("[document.documentElement, document.querySelector('dialog')].map(e => e.scrollWidth)")
        == [360] * 2
    )
