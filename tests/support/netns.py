"""Real networks on one machine: hosts in network namespaces, on LANs that a router joins.

    with Lab() as lab:
        office, home = lab.lan(), lab.lan()
        a = office.node(nodes, "a")
        a.host.lose(20)

The switches and the router live in a namespace of their own, so nothing here touches the machine's
interfaces, and labs that run side by side may use the same addresses. It needs root on Linux.
"""

import ctypes
import itertools
import secrets
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from tests.support.nodes import eventually

# In a namespace a node runs as it does on a laptop: every interface, mDNS, the usual ports.
DEFAULT_SETTINGS = dict.fromkeys(["MESH_LISTEN", "MESH_MDNS", "MESH_PORT", "MESH_PEER_PORT"])

_CLONE_NEWNET = 0x40000000


def _run(*command, stdin=None):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


class Namespace:
    """It has no name to collide or leak: a process keeps it, and ends when this one does."""

    def __init__(self, lab):
        keeper = lab.keep("unshare", "--net", "sh", "-c", "echo ready && exec cat", stdout=PIPE)
        assert keeper.stdout.readline() == b"ready\n"
        self.pid = keeper.pid
        self.path = f"/proc/{keeper.pid}/ns/net"
        self.prefix = [shutil.which("nsenter"), f"--net={self.path}"]
        self.configure("link set lo up")
        # Duplicate address detection would hold each IPv6 address back for a second.
        self.set_kernel("net/ipv6/conf/default/accept_dad", 0)

    def run(self, *command, stdin=None):
        return _run(*self.prefix, *command, stdin=stdin)

    def inside(self, function):
        """Calls `function` in a thread whose sockets are in this namespace."""

        def enter():
            with open(self.path) as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    def configure(self, *lines):
        self.run("ip", "-batch", "-", stdin="\n".join(lines))

    def counters(self):
        """The bytes that each interface has received and sent."""
        rows = (
            line.split() for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()[2:]
        )
        return {row[0].rstrip(":"): (int(row[1]), int(row[9])) for row in rows}

    def set_kernel(self, setting, value):
        self.run("tee", f"/proc/sys/{setting}", stdin=str(value))


class Lab:
    """Leaving the block removes it all. Stop the nodes in it first."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="mesh-lab-"))
        self.numbers = itertools.count(1)
        self._programs = []
        self.router = Namespace(self)
        self.router.set_kernel("net/ipv4/ip_forward", 1)
        self.router.set_kernel("net/ipv6/conf/all/forwarding", 1)

    def lan(self, network=None):
        """`network` is the first three numbers of its IPv4 addresses, such as `100.64.0`."""
        return Lan(self, network)

    def partition(self, *sides):
        """Hosts on different sides hear nothing of each other."""
        for side in sides:
            for host in side:
                host.cut_off(*(far for other in sides if other is not side for far in other))

    def sent_bytes(self):
        """All that the hosts have put on the wire, with every header."""
        counters = self.router.counters()
        return sum(received for name, (received, _) in counters.items() if name.startswith("port"))

    def keep(self, *command, **options):
        """A program that ends with the lab. Its input stays open until then."""
        self._programs.append(subprocess.Popen(command, stdin=PIPE, **options))
        return self._programs[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in self._programs:
            program.kill()
            program.communicate()
        shutil.rmtree(self.folder)


class Lan:
    """One switch. Unicast is routed to the lab's other LANs, and multicast is not."""

    def __init__(self, lab, network):
        number = next(lab.numbers)
        self.lab = lab
        self.bridge = f"lan{number}"
        self.network = network or f"10.77.{number}"
        self.network6 = f"fd77:{number}:"
        self.leases = itertools.count(2)
        lab.router.configure(
            f"link add {self.bridge} type bridge mcast_snooping 0",
            f"link set {self.bridge} address 02:77:00:00:00:{number:02x}",
            f"address add {self.network}.1/24 dev {self.bridge}",
            f"address add {self.network6}:1/64 dev {self.bridge}",
            f"link set {self.bridge} up",
        )

    def host(self, names=None):
        """`names` maps DNS names to the addresses that this host resolves them to."""
        return Host(self, names)

    def node(self, nodes, name, *, host=None, env=None):
        """A node that has not been started, with default settings, on a new host or a given one."""
        host = host or self.host()
        node = nodes.add(name, prefix=host.prefix, env=DEFAULT_SETTINGS | (env or {}))
        node.host = host
        return node

    @contextmanager
    def capture(self):
        """Yields a function that returns every packet on this LAN so far, in pcap form."""
        path = self.lab.folder / f"{secrets.token_hex(4)}.pcap"
        options = ["-i", self.bridge, "--immediate-mode", "-U", "-Z", "root", "-w", path]
        tcpdump = self.lab.keep(*self.lab.router.prefix, "tcpdump", *options, stderr=PIPE)
        assert b"listening on" in tcpdump.stderr.readline()

        def packets():
            # Packets are written in order, so once this one is there all before it are too.
            mark = secrets.token_hex(8)
            send = f"echo {mark} > /dev/udp/{self.network}.254/9"
            self.lab.router.configure(
                f"neighbour replace {self.network}.254 lladdr 02:77:ff:00:00:01 dev {self.bridge}"
            )
            self.lab.router.run("bash", "-c", send)
            eventually(lambda: mark.encode() in path.read_bytes())
            return path.read_bytes()

        try:
            yield packets
        finally:
            tcpdump.terminate()


class Host(Namespace):
    """A machine with one interface, `eth0`, which has an IPv4 and an IPv6 address."""

    def __init__(self, lan, names):
        super().__init__(lan.lab)
        self.lab = lan.lab
        number = next(self.lab.numbers)
        self.port = f"port{number}"
        self.mac = f"02:77:01:00:{number // 256:02x}:{number % 256:02x}"
        self.lab.router.configure(
            f"link add {self.port} up type veth peer name eth0 netns {self.pid}"
        )
        # Without segmentation offload, losses and counters apply to packets of a real size.
        self.configure(f"link set eth0 address {self.mac} gso_max_segs 1 up")
        self.move_to(lan)
        if names:
            hosts = self.lab.folder / f"{self.port}.hosts"
            hosts.write_text("".join(f"{ip} {name}\n" for name, ip in names.items()))
            script = f'mount --bind {hosts} /etc/hosts && exec "$@"'
            self.prefix += ["unshare", "--mount", "sh", "-c", script, "sh"]

    def move_to(self, lan):
        """Takes new addresses on `lan`, which may be the one it is on."""
        lease = next(lan.leases)
        self.lan, self.ip, self.ip6 = lan, f"{lan.network}.{lease}", f"{lan.network6}:{lease}"
        self.lab.router.configure(f"link set {self.port} master {lan.bridge}")
        self.configure("address flush dev eth0 scope global")
        self.bring_up()

    def take_down(self):
        self.configure("link set eth0 down")

    def bring_up(self):
        self.configure(
            "link set eth0 up",
            f"address replace {self.ip}/24 dev eth0",
            f"address replace {self.ip6}/64 dev eth0",
            f"route replace default via {self.lan.network}.1",
            f"route replace ::/0 via {self.lan.network6}:1",
        )

    def cut_off(self, *others):
        """Silently drops all that comes from these hosts, and from no others."""
        senders = [
            match for far in others for match in (f"ip saddr {far.ip}", f"ip6 saddr {far.ip6}")
        ]
        self._drop("partition", "input", senders)

    def lose(self, percent):
        """Drops that share of the packets that arrive."""
        chance = f"iifname eth0 numgen random mod 100 < {percent}"
        self._drop("loss", "input", [chance] if percent else [])

    def block_multicast(self, blocked=True):
        """Sending multicast fails with an error, as it does without macOS's permission."""
        for hook in ("input", "output"):
            self._drop(f"multicast_{hook}", hook, ["udp dport 5353"] if blocked else [])

    def refuse_callers(self):
        """It can only dial out, as behind a NAT."""
        self._drop("callers", "input", ["iifname eth0 tcp flags & (syn | ack) == syn"])

    def delay(self, milliseconds):
        """Delays its packets in each direction, through vde, since not every kernel has netem."""
        near, far, bridge = (f"{role}{self.port[4:]}" for role in ("near", "far", "slow"))
        self.lab.router.configure(
            *(f"tuntap add {tap} mode tap" for tap in (near, far)),
            f"link add {bridge} up type bridge mcast_snooping 0",
            f"link set {self.port} master {bridge}",
            f"link set {near} master {bridge} up",
            f"link set {far} master {self.lan.bridge} up",
        )
        hub = self.lab.folder / bridge
        start = partial(self.lab.keep, *self.lab.router.prefix, stdout=DEVNULL, stderr=DEVNULL)
        start("vde_switch", "--hub", "--tap", near, "--sock", hub)
        eventually((hub / "ctl").exists)
        start("wirefilter", "-v", f"{hub}:tap://{far}", "-d", str(milliseconds))

    def traffic(self):
        """The bytes that it has sent and received, with every header."""
        return sum(self.counters()["eth0"])

    def _drop(self, table, hook, matches):
        """Replaces one table of the firewall, in one step."""
        script = [
            f"add table inet {table}",
            f"delete table inet {table}",
            f"add table inet {table}",
            f"add chain inet {table} rules {{ type filter hook {hook} priority 0; }}",
            *(f"add rule inet {table} rules {match} drop" for match in matches),
        ]
        self.run("nft", "-f", "-", stdin="\n".join(script) + "\n")


def found_mesh(admin, *others):
    """Starts the nodes and joins them in one mesh, with no address typed. Waits until all link."""
    admin.run("init", "team", "--yes")
    admit(admin, *others)
    all_online(admin, *others)


def admit(admin, *others):
    code = admin.run("invite", "--uses", len(others))["code"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda node: node.run("join", code, "--yes"), others))


def all_online(*nodes):
    eventually(lambda: all(node.status()["peers_online"] == len(nodes) - 1 for node in nodes), 120)
