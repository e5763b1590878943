"""The hosts that tools/on_hosts.sh simulates. As a program, this runs a command while two of them have a slow link.

Not every kernel has netem, so the link is a pair of TUN devices, and this process holds each packet back.
"""

import ctypes
import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

ON_HOSTS = Path(__file__).resolve().parents[1] / "tools" / "on_hosts.sh"
SLOW_LINK = "slow"
MOST_PACKET_BYTES = 65535
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def launcher(count: int, delay_seconds: float | None = None) -> list[str]:
    """Returns the words that go before a command. A delay applies in each direction, and needs two hosts."""
    slow_link = [] if delay_seconds is None else [sys.executable, "-m", __name__, str(delay_seconds)]
    return [str(ON_HOSTS), str(count), *slow_link]


def hosts_option(count: int) -> list[str]:
    return ["--hosts", ",".join(f"192.0.2.{host + 1}" for host in range(count))]


def are_simulated() -> bool:
    return "SIMULATED_HOSTS" in os.environ


def enter(host: int) -> None:
    """Moves this thread to a host, counted from 0."""
    with Path(f"/run/netns/{os.environ['SIMULATED_HOSTS']}-{host + 1}").open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter host {host}")


def open_device(host: int) -> int:
    enter(host)
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", SLOW_LINK.encode(), IFF_TUN | IFF_NO_PI))
    subprocess.run(["ip", "address", "add", f"198.51.100.{host + 1}/24", "dev", SLOW_LINK], check=True)
    subprocess.run(["ip", "link", "set", SLOW_LINK, "mtu", str(MOST_PACKET_BYTES), "up"], check=True)
    return device


def run_with_slow_link(delay_seconds: float, command: list[str]) -> int:
    far, near = open_device(1), open_device(0)
    environment = os.environ | {"OMPI_MCA_btl_tcp_if_include": SLOW_LINK, "GLOO_SOCKET_IFNAME": SLOW_LINK}
    packets: deque[tuple[float, int, bytes]] = deque()
    with subprocess.Popen(command, env=environment) as process:
        while process.poll() is None:
            timeout = max(0, packets[0][0] - time.perf_counter()) if packets else 0.1
            for device in select.select([near, far], [], [], timeout)[0]:
                packet = os.read(device, MOST_PACKET_BYTES)
                packets.append((time.perf_counter() + delay_seconds, far if device == near else near, packet))
            while packets and packets[0][0] <= time.perf_counter():
                os.write(*packets.popleft()[1:])
    return process.returncode


if __name__ == "__main__":
    sys.exit(run_with_slow_link(float(sys.argv[1]), sys.argv[2:]))
