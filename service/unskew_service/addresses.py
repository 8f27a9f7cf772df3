"""Which hosts a webhook may reach."""

import socket
from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx
from anyio import CapacityLimiter, to_thread

from unskew_engine.errors import InputError

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]
NAT64 = IPv6Network("64:ff9b::/96")


def is_allowed(address: Address, extra: Networks) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or inner or address
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    is_special = address.is_multicast or address.is_reserved or is_site_local
    return (address.is_global and not is_special) or any(address in each for each in extra)


async def allowed_addresses(url: httpx.URL, extra: Networks) -> list[str]:
    """The caller connects to one of these, so that a second look-up cannot answer otherwise."""
    look_up = partial(socket.getaddrinfo, url.raw_host, None, type=socket.SOCK_STREAM)
    # Resolve on a thread of its own. Slow names would fill the event loop's small pool, and hold up
    # all the others.
    found = await to_thread.run_sync(look_up, abandon_on_cancel=True, limiter=CapacityLimiter(1))
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not all(is_allowed(ip_address(each), extra) for each in addresses):
        raise InputError(
            "The host has a private or loopback address. To allow that, the operator lists its "
            "network in UNSKEW_WEBHOOK_NETWORKS.",
            "url",
        )
    return addresses
