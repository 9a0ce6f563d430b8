"""The console as people use it."""

import sys
import threading

from playwright.sync_api import expect

from tests.browser import scene
from tests.browser.scene import EMAIL, ORDER, REFUND, say
from tests.support.browsers import NARROW, WIDE
from tests.support.features import in_order, waiting
from tests.support.fleets import calls_of
from tests.support.gateways import APPROVER_TOKEN
from turnwheel_worker.plumbing.local.process import Child
from turnwheel_worker.testing import Call, Reply

MARKUP = (
    "</pre></textarea></title>\"'><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
    "<svg onload='window.ran = 1'></svg><marquee>{{ 7 * 7 }}</marquee><a href='javascript:1'>&lt;</a>"
)


def submit(desk, script, text="Help.", **options):
    return desk.submit(text, script, **{"agent": "support", "tenant": "ours", **options})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_following_a_live_turn(desk, visit):
    abandon, finish = threading.Event(), threading.Event()
    words = [f"word{number} " for number in range(60)]
    script = in_order(
        Reply("A false start.", hold=abandon, cut=True),
        say("Let me look.", Call("track_parcel", ORDER), Call("read_label", ORDER)),
        Reply(words, pace=0.03, hold=finish),
    )
    page, turn = visit("ours-api=="), submit(desk, script, "Where is my parcel?")
    page.get_by_role("link", name="support").click()
    conversation, rows = page.locator("#conversation"), page.locator(".row")
    expect(conversation).to_contain_text("Where is my parcel?")
    expect(conversation).to_contain_text("A false start.")
    page.evaluate("window.isSamePage = true")

    abandon.set()
    expect(rows.filter(has_text="track_parcel")).to_contain_text("running")
    expect(conversation).not_to_contain_text("A false start.")
    expect(rows.first.locator("rect.retried")).to_have_count(1)
    expect(conversation.get_by_role("img")).to_have_js_property("naturalWidth", 240)

    desk.effects.open("carrier")
    expect(page.locator(f"#text-{turn.id}-2")).to_have_text("".join(words))
    expect(page.locator("h1")).to_contain_text("running")
    finish.set()
    expect(page.locator("h1")).to_contain_text("completed")
    expect(page.locator(f"#text-{turn.id}-2")).to_have_text("".join(words))
    assert page.evaluate("window.isSamePage")

    rows.last.click()
    expect(page.get_by_role("dialog")).to_contain_text("Refund what arrived broken.")
    expect(page.get_by_role("dialog")).to_contain_text("crushed corner")


def test_editing_and_approving_a_refund(desk, visit):
    turn = submit(desk, [say("I will refund it.", REFUND), "Done."])
    waiting(turn)
    page = visit("ours-approver", "On call")
    page.get_by_role("link", name="Waiting 1").click()
    page.get_by_text("Edit", exact=True).click()
    expect(button(page, "Approve")).to_be_hidden()
    field = page.get_by_label("Input, as JSON")
    original = field.input_value()
    field.fill(mistaken := original.replace("55.5", '"most"'))
    button(page, "Approve with this input").click()
    expect(page.get_by_role("alert").filter(has_text="amount")).to_be_visible()

    # A call that comes meanwhile moves nothing, and loses nothing that was typed.
    waiting(submit(desk, [say("I will refund it.", REFUND), "Done."]))
    page.evaluate("live.refreshNow()")
    expect(page.get_by_role("link", name="Show new calls")).to_be_visible()
    expect(field).to_have_value(mistaken)

    field.fill(original.replace("55.5", "20"))
    button(page, "Approve with this input").click()
    expect(page.get_by_role("article")).to_contain_text("Approved.")
    turn.result(timeout=30)
    assert (desk.effects.keys("refund"), calls_of(turn)[0].decision.by) == (["1042 20"], "On call")


def test_an_edit_outlasts_the_updates_of_a_live_turn(desk, visit):
    turn = submit(desk, [say("Both.", REFUND, Call("refund", {"order_id": "7", "amount": 1})), "Done."])
    waiting(turn)
    page = visit("ours-approver")
    page.goto(f"/console/turns/{turn.id}")
    page.get_by_text("Deny", exact=True).click()
    page.keyboard.press("Tab")
    page.keyboard.type("Not this")
    clock = page.locator(".row", has_text="waiting")
    expect(clock).not_to_have_text(clock.text_content())
    page.keyboard.type(" one.\n")
    button(page, "Approve").click()
    expect(page.locator("h1")).to_contain_text("completed")
    assert (calls_of(turn)[0].result.endswith("Not this one."), desk.effects.keys("refund")) == (
        True,
        ["7 1"],
    )


def test_an_edit_in_the_sheet_outlasts_a_slip_of_the_hand(desk, visit):
    waiting(turn := submit(desk, [say("I will refund it.", REFUND), "Done."]))
    page = visit("ours-approver")
    page.goto(f"/console/turns/{turn.id}")
    sheet, row = page.get_by_role("dialog"), page.locator(".row", has_text="refund")
    row.click()
    sheet.get_by_text("Edit", exact=True).click()
    field = sheet.get_by_label("Input, as JSON")
    field.fill(edited := field.input_value().replace("55.5", "20"))
    field.hover()
    page.mouse.down()
    page.mouse.move(5, 300)
    page.mouse.up()
    assert sheet.is_visible()
    page.mouse.click(5, 300)
    expect(sheet).to_be_hidden()
    row.click()
    expect(field).to_have_value(edited)


def test_reconciling_a_call(desk, visit):
    turn = submit(desk, [say("I will write.", EMAIL), "It may not have gone."])
    turn.result(timeout=30)
    page = visit("ours-approver", "On call")
    page.keyboard.type("gu")
    page.get_by_label("It did not").check()
    page.get_by_label("Note").fill("Not in the outbox.")
    button(page, "Reconcile").click()
    expect(page.get_by_role("article")).to_contain_text("Reconciled.")
    found = calls_of(turn)[0].reconciliation
    assert (found.happened, found.note, found.by) == (False, "Not in the outbox.", "On call")
    page.reload()
    expect(page.get_by_text("Every outcome is known")).to_be_visible()


def test_cancelling_and_resuming_by_keyboard(desk, visit):
    turn = submit(desk, in_order(say("I will refund it.", REFUND), "Nothing was refunded."))
    waiting(turn)
    page = visit("ours-api==")
    page.keyboard.type("j\n")
    for action in ("Cancel", "Resume"):
        page.get_by_text(action, exact=True).press("Enter")
        button(page, f"{action} this turn").press("Enter")
    expect(page.locator("#conversation")).to_contain_text("Nothing was refunded.")
    assert (turn.report().status, turn.id in page.url) == ("cancelled", False)


def test_another_tenants_turn_is_not_there(desk, visit):
    turn = submit(desk, [say("Our secret.", REFUND)])
    waiting(turn)
    page = visit("theirs-approver")
    expect(page.get_by_text("No turns yet")).to_be_visible()
    page.keyboard.type(f"/{turn.id}\n")
    expect(page.locator("h1")).to_have_text("Not found")
    page.get_by_role("link", name="Waiting", exact=True).click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_role("link", name="0 waiting now")).to_be_visible()
    expect(page.get_by_text("Flower")).to_have_count(0)


def test_markup_stays_text(desk, visit):
    release = threading.Event()
    calls = [Call("echo", {"value": MARKUP}), Call("refund", {"order_id": MARKUP, "amount": 1})]
    script = [Reply(["First. ", MARKUP], calls, pace=0.5, hold=release)]
    # Without the policy, so that this tests the escaping alone.
    page = visit("ours-approver", MARKUP[:100], bypass_csp=True)
    turn = submit(desk, script, MARKUP, session=MARKUP)

    def check(place):
        expect(place).to_contain_text(MARKUP)
        assert page.locator("marquee, body script, [onerror], [onload], [href^=javascript]").count() == 0
        assert page.evaluate("window.ran") is None

    page.goto(f"/console/turns/{turn.id}")
    check(page.locator(f"#text-{turn.id}-1"))
    release.set()
    check(page.locator(".call > p"))
    page.locator(".row", has_text="echo").click()
    check(page.get_by_role("dialog").locator("pre"))
    waiting(turn)
    for path in ("", "/waiting", f"/turns/{turn.id}/receipts/{turn.id}-1-2"):
        page.goto(f"/console{path}")
        check(page.locator("main"))


def test_the_demo_leaves_its_turn_open(browser, tmp_path):
    demo = Child((sys.executable, "-m", "turnwheel_worker", "demo", "--console"), tmp_path / "demo.log")
    try:
        demo.wait_until(lambda: "/console/turns/" in demo.output, "the demo's link", timeout=100)
        with browser.new_page() as page:
            page.goto(demo.output.split()[-1])
            expect(page.locator(".row", has_text="refund").first).to_contain_text("unknown")
            page.get_by_label("It happened").check()
            button(page, "Reconcile").click()
            expect(page.locator(".row", has_text="refund").first).to_contain_text("reconciled")
    finally:
        code = demo.stop()
    assert code == 0, demo.output


def test_every_page_is_accessible_and_fits(desk, visit, axe):
    paths, troubles = scene.fill(desk), []
    approver, api = visit(APPROVER_TOKEN), visit("ours-api==")

    def check(page, name):
        page.evaluate(axe)
        # Open, so that the forms inside are checked too.
        page.evaluate(
            "for (const each of document.querySelectorAll('main details:not(.menu)')) each.open = true"
        )
        for size, scheme, rules in (
            (WIDE, "light", {}),
            (NARROW, "dark", {"runOnly": ["color-contrast", "target-size"]}),
        ):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate(
                "rules => axe.run(document, {...rules, resultTypes: ['violations']})", rules
            )
            troubles.extend(
                (name, scheme, each["id"], each["nodes"][0]["html"]) for each in found["violations"]
            )
            if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
                troubles.append((name, size, "scrolls sideways"))

    for name, path in paths.items():
        page = api if name == "step" else approver
        page.goto(path)
        check(page, name)
    api.goto(paths["waiting"])
    api.keyboard.press("?")
    check(api, "answering")
    api.goto(paths["turn"])
    names = ["Step 1", "lookup_order", "track_parcel", "Step 2 2 attempts", "policy sub-agent", "Step 1"]
    names += ["exec cell", "lookup_order", "lookup_order", "Step 2", "Step 3", "refund edited", "Step 4"]
    expect(api.locator(".row")).to_contain_text(names)
    api.locator(".row").first.click()
    expect(api.get_by_role("dialog")).to_be_visible()
    check(api, "sheet")
    assert troubles == []
