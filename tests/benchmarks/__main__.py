"""Run benchmarks one after another: those that are named, or all of them."""

import argparse
import os
import platform
import subprocess
import sys

SUITES = {
    "mail": "mail, beside cross-agent-teams-mcp and hcom",
    "wide": "every door, with small to large bodies and few to many agents",
    "tools": "every tool through stdio, HTTP and the command line (needs root)",
    "commands": "every command, as a whole process (needs root)",
    "history": "up to a million stored messages, and catching up",
    "engine": "send and call beneath MCP",
    "keys": "how fast a revocation spreads",
    "work": "leases and the board",
    "context": "transcripts, beside @rjava/agent-bus (needs npm)",
    "dashboard": "the dashboard on a million messages",
    "hosts": "hooks and wakes with the real agent programs (needs root)",
    "jobs": "what an ask adds to a real agent program (needs root)",
    "network": "idle cost, reconnects and slow links (needs root, vde-switch, vde-wirefilter)",
    "scale": "50 real nodes (needs root)",
}


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:10} {about}" for name, about in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE")
    parser.add_argument("--xats", metavar="URL", help="a fresh cross-agent-teams-mcp daemon")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")

    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for name in args.suites or SUITES:
        print(f"\n# {name} (load {os.getloadavg()[0]:.1f})", flush=True)
        options = ["--xats", args.xats] if name == "mail" and args.xats else []
        if subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}", *options]).returncode:
            failed.append(name)
    sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
