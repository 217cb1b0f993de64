"""The dashboard in Chromium, on real nodes. Each test has a team of its own."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import VIEWS, new_page, show, sign_in
from tests.support.hosts import Desk
from tests.support.jobs import Asker, living, seat
from tests.support.model import Hold
from tests.support.nodes import eventually

pytestmark = pytest.mark.browser

MARKUP = "<img/src=x/onerror=alert(1)>"


def step(message):
    return message.locator("[aria-current=step]")


def test_mail_appears_and_moves_on_without_a_reload(trio, page):
    a, b, _ = trio
    here, there = a.agent("here", team="live"), b.agent("there", team="live")
    a.sees("there:b")
    b.sees("here:a")
    show(sign_in(page, a), "mail")
    loads = []
    page.on("framenavigated", lambda frame: loads.append(frame.url))

    there.call("send_message", to_agent_name="here:a", body="Is the API up?")
    expect(step(page.locator(".message", has_text="Is the API up?"))).to_have_text("delivered")

    b.down()
    here.call("send_message", to_agent_name="there:b", body="It is now.")
    answer = page.locator(".message", has_text="It is now.")
    expect(step(answer)).to_have_text("carried")
    b.up()
    expect(step(answer)).to_have_text("delivered")
    there.call("get_inbox")
    expect(step(answer)).to_have_text("read")
    expect(answer.locator("li.done")).to_have_text(["queued", "carried", "delivered", "read"])
    assert loads == []


def test_the_picture_follows_a_device_that_goes_and_returns(trio, page):
    a, b, _ = trio
    sign_in(page, a)
    expect(page.get_by_role("img", name="3 devices and 3 links")).to_be_visible()
    b.down()
    expect(page.get_by_role("img", name="3 devices and 1 link")).to_be_visible()
    expect(page.locator(".device.offline .name")).to_have_text("b")
    b.up()
    expect(page.get_by_role("img", name="3 devices and 3 links")).to_be_visible()


def test_a_peers_markup_stays_text_and_nothing_is_loaded_from_outside(trio, page):
    a, _, c = trio
    team = "<i>team"
    victim = a.agent("reader", team=team)
    peer = c.agent(MARKUP, team=team, role=MARKUP, model=MARKUP, capabilities=[MARKUP])
    c.sees("reader:a")
    peer.call("send_message", to_agent_name="reader:a", subject=MARKUP, body=f"</p>{MARKUP}&amp;")
    peer.call("sync_brief", brief=f"brief {MARKUP}")
    task = peer.call("create_task", title=f"task {MARKUP}", description=MARKUP)["task_id"]
    peer.call("claim_task", task_id=task)
    peer.call("reserve_resources", resources=[f"api:{MARKUP}"])
    peer.call("publish_plan", summary=f"plan {MARKUP}")
    victim.call("report_progress", summary=MARKUP, changed_resources=[f"api:{MARKUP}"])

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    sign_in(page, a)
    for view, texts in {
        "overview": ["<b>c", f"plan {MARKUP}"],
        "agents": [f"{MARKUP}:<b>c", f"brief {MARKUP}"],
        "mail": [f"</p>{MARKUP}&amp;"],
        "work": [f"task {MARKUP}", f"api:{MARKUP}", f"plan {MARKUP}", "Conflict"],
    }.items():
        show(page, view)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img, main i, dialog img, main .address b")).to_have_count(0)

    own = a.status()["mcp_url"].removesuffix("mcp") + "ui/"
    assert [url for url in requests if not url.startswith(own) or url == f"{own}x"] == []
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<i>'")


def test_a_person_writes_replies_searches_and_mutes_by_keyboard(trio, page):
    a, b, _ = trio
    agent = b.agent("keys", team="keyboard")
    a.sees("keys:b")
    keys = sign_in(page, a).keyboard

    keys.press("c")
    keys.type("keys")
    keys.press("Tab")
    keys.press("Tab")
    keys.type("Ready for 2 reviews?")
    b.agent("newcomer", team="keyboard")  # a refresh takes neither the draft nor the focus
    expect(page.locator("option", has_text="newcomer:b")).to_be_attached()
    keys.type(" Say so.")
    keys.press("Control+Enter")
    [asked] = agent.call("get_inbox", wait_s=50)["messages"]
    assert (asked["from_address"], asked["body"]) == ("pat:a", "Ready for 2 reviews? Say so.")
    expect(page.get_by_role("dialog")).to_be_hidden()

    sent = agent.call("send_message", reply_to=asked["id"], body="Yes, in the CAFÉ.")["message_id"]
    keys.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_role("searchbox").fill("café yes")
    expect(page.locator(".message mark")).to_have_text(["Yes", "CAFÉ"])
    expect(page.locator(".message")).to_have_count(1)
    page.get_by_role("button", name="Reply").press("Enter")
    keys.type("Good.")
    keys.press("Control+Enter")
    [reply] = agent.call("get_inbox", wait_s=50)["messages"]
    assert (reply["reply_to"], reply["body"]) == (sent, "Good.")
    expect(step(page.locator(".message"))).to_have_text("read")

    page.get_by_role("heading", name="Mail", exact=True).press("2")
    card = page.get_by_role("article", name="keys:b")
    card.get_by_role("button", name="Mute").press("Enter")
    expect(card.get_by_role("button", name="Unmute")).to_be_focused()
    assert a.call("mute")["muted"] == ["keys:b"]
    keys.press("Enter")
    eventually(lambda: a.call("mute")["muted"] == [])


def test_a_refused_message_keeps_its_text(trio, page):
    a, *_ = trio
    a.agent("small", team="refusal")
    show(sign_in(page, a), "agents")
    page.get_by_role("article", name="small:a").get_by_role("button", name="Message").click()
    page.get_by_label("Subject").fill("x" * 5000)
    page.get_by_role("textbox", name="Message").fill("An hour's work")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("subject")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("An hour's work")


def test_a_teams_long_history_pages_and_a_long_body_unfolds(trio, page):
    a, *_ = trio
    writer, reader = a.agent("writer", team="long"), a.agent("shelf", team="long")
    writer.call("send_message", to_agent_name="shelf", body="word " * 2000 + "The end.")
    for number in range(40):
        writer.call("send_message", to_agent_name="shelf", body=f"Note {number}")
    show(sign_in(page, a), "mail")
    writer.call("register_agent", name="writer", team="elsewhere")
    writer.call("send_message", to_agent_name="writer", body="Of another team")
    expect(page.locator(".message").first).to_contain_text("Of another team")
    page.get_by_role("combobox", name="Team").select_option("long")
    expect(page.locator(".message").first).to_contain_text("Note 39")
    page.get_by_role("link", name="shelf:a").click()
    expect(page.get_by_role("link", name="shelf:a")).to_have_attribute("aria-current", "true")
    expect(page.locator(".message")).to_have_count(30)
    page.get_by_role("button", name="Show older mail").click()
    expect(page.locator(".message")).to_have_count(41)
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".message").last).to_contain_text("The end.")
    reader.call("get_inbox")
    expect(step(page.locator(".message").last)).to_have_text("read")


@pytest.fixture
def other_site(tmp_path):
    """A page on another port of the same host, as any development server is."""
    cookies = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            cookies.append(self.headers["Cookie"])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", cookies
        server.shutdown()


def test_a_page_from_another_origin_can_neither_read_nor_act(trio, page, other_site):
    a, *_ = trio
    target = a.agent("target", team="origins")
    sign_in(page, a)
    url, cookies = other_site
    other = page.context.new_page()
    other.goto(url)
    assert set(cookies) == {None}
    assert other.evaluate("[document.cookie, localStorage.length]") == ["", 0]

    # Even a pass that had leaked would be of no use there.
    attempt = """([url, pass, call]) => Promise.all(
        [{headers: {Authorization: `Bearer ${pass}`}}, {mode: "no-cors"}].map((more) =>
            fetch(url + "call", {method: "POST", body: JSON.stringify(call), ...more})
                .then((response) => response.text(), () => "")))"""
    ui, secret = page.url.partition("#")[0], page.evaluate("localStorage['teammesh.pass']")
    mail = {"to_agent_id": target.registered["agent_id"], "body": "Hello"}
    send = {"operation": "send_message_by_id", "arguments": mail, "team": "origins"}
    for call in ({"operation": "node_status"}, send):
        assert other.evaluate(attempt, [ui, secret, call]) == ["", ""]
    assert target.call("get_inbox")["messages"] == []
    assert "message_id" in page.evaluate(attempt, [ui, secret, send])[0]
    assert len(target.call("get_inbox")["messages"]) == 1

    other.set_content(f'<iframe src="{ui}"></iframe>')
    assert other.frames[1].url.startswith("chrome-error:")


def test_a_link_opens_once_and_the_browser_stays_in_until_the_node_stops(node, page, browser):
    link = node.run("ui")["url"]
    page.goto(link)
    for view, advice in zip(
        VIEWS, ("mesh init", "mesh install", "No mail", "No tasks", "No jobs"), strict=True
    ):
        show(page, view)
        expect(page.locator("main")).to_contain_text(advice)
    page.reload()
    expect(page.get_by_text("No jobs")).to_be_visible()

    node.down()
    expect(page.get_by_text("Not live")).to_be_visible()
    node.up()
    expect(page.get_by_text("This browser is not let in")).to_be_visible()
    link = node.run("ui")["url"]
    page.goto(link)
    expect(page.get_by_text("Devices online")).to_be_visible()
    assert "code" not in page.url

    stranger = new_page(browser)
    stranger.goto(link)
    expect(stranger.get_by_text("This link has been used")).to_be_visible()
    stranger.context.close()


def test_it_is_light_or_dark_as_the_system_or_the_person_says(trio, page):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    sign_in(page, trio[0])
    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.get_by_role("button", name="Theme: auto").click()
    page.reload()
    expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    assert brightness() > 200


@pytest.mark.hosts
def test_a_person_watches_a_real_job_and_cancels_it(nodes, page):
    with Desk() as desk:
        node = seat(nodes.add(), desk).up()
        show(sign_in(page, node), "jobs")
        desk.model.on("Audit", hold := Hold())
        asker = Asker(node)
        job_id = asker.dispatch(f"Audit {MARKUP}")
        hold.wait()
        job = page.get_by_role("region", name="Job", exact=True)
        expect(job).to_contain_text(f"Audit {MARKUP}")
        job.get_by_role("button", name="Cancel job").click()
        assert asker.status(job_id)["status"] == "running"
        job.get_by_role("button", name="Yes, cancel it").click()
        expect(job.locator("header .badge")).to_have_text("cancelled")
        eventually(lambda: living(desk) == [])
        node.down()
