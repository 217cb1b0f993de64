"""Makes docs/dashboard.png from real nodes: `python -m tests.manual.screenshots`.

Given a folder, it saves there every view instead: empty and full, light and dark, and narrow.
It needs what the `hosts` tests need, because the jobs in it are run by a real host.
"""

import sys
import tempfile
from pathlib import Path

from tests.manual.scene import morning
from tests.support.dashboard import VIEWS, chromium, new_page, show, sign_in
from tests.support.hosts import Desk
from tests.support.jobs import Own, await_links, seat
from tests.support.model import Hold, Say
from tests.support.nodes import Nodes, eventually

PICTURE = Path(__file__).parents[2] / "docs/dashboard.png"


def main(folder=None):
    with (
        tempfile.TemporaryDirectory(prefix="mesh-") as homes,
        Desk() as desk,
        Nodes(Path(homes).resolve()) as nodes,
        chromium() as browser,
    ):
        if folder:
            save_all(sign_in(new_page(browser), nodes.start("laptop")), f"{folder}/empty")
        page = sign_in(new_page(browser), at_work(nodes, desk))
        if folder:
            save_all(page, f"{folder}/full")
        else:
            page.set_viewport_size({"width": 1280, "height": 654})
            page.screenshot(path=PICTURE)
        assert not page.faults, page.faults


def at_work(nodes, desk):
    ada, ben, cy, _ = devices = nodes.mesh("ada-laptop", "ben-laptop", "build-box", "dee-laptop")
    ada.down()
    seat(ada, desk).up()
    await_links(devices)
    devices[-1].down()

    def jobs(asker):
        desk.model.on("rounding", Say("Only in `ledger.split`, which rounds each share down."))
        milestone = Own("report_progress", summary="Read 31 of 54 handlers. Two lack a check.")
        desk.model.on("permission", milestone, hold := Hold())
        asker.call("ask_agent", agent="claude-code", prompt="Where could rounding lose a cent?")
        task = "Audit the payment handlers for missing permission checks."
        asker.call("dispatch_job", agent="claude-code", task=task, cwd=".")
        hold.wait()

    jobs(morning(ada, ben, cy))
    eventually(lambda: ada.call("list_conflicts")["conflicts"])
    return ada


def save_all(page, prefix):
    for look, scheme, width in (
        ("light", "light", 1280),
        ("dark", "dark", 1280),
        ("narrow", "light", 420),
    ):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        for view in VIEWS:
            show(page, view)
            page.get_by_text("Searching…").wait_for(state="hidden")
            page.screenshot(path=f"{prefix}-{view}-{look}.png", full_page=True)
        page.get_by_role("button", name="New message").click()
        page.screenshot(path=f"{prefix}-compose-{look}.png")
        page.keyboard.press("Escape")


if __name__ == "__main__":
    main(*sys.argv[1:])
