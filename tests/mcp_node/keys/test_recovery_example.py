import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[3] / "examples/key_recovery.sh"


def test_the_example_ends_with_the_new_laptop_as_the_only_admin(nodes):
    done = subprocess.run([EXAMPLE], env=nodes.add().env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    _heading, *peers = done.stdout.partition("As Ben sees it:\n")[2].splitlines()
    assert [peer.split()[:3] for peer in peers] == [["ana-new", "admin", "online"]]
