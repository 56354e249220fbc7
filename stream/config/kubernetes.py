"""Tells settings from the variables that Kubernetes injects for each Service of a namespace.

A Service named `carousel-ranker` gives every pod `CAROUSEL_RANKER_PORT=tcp://10.0.0.7:80`,
`CAROUSEL_RANKER_SERVICE_HOST` and more. One named `carousel` even gives `CAROUSEL_SERVICE_HOST`
and `CAROUSEL_SERVICE_PORT`, which are also settings.
"""

import re
from collections.abc import Mapping

_HOST, _PORT = "CAROUSEL_SERVICE_HOST", "CAROUSEL_SERVICE_PORT"
_LINK_NAME = re.compile(r"_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)")
_LINK_URL = re.compile(r"(?:tcp|udp|sctp)://\[?(?P<host>.+?)\]?:(?P<port>\d+)")


def without_service_links(environment: Mapping[str, str], host_is_flag: bool) -> dict[str, str]:
    """Return the variables that the user set. `host_is_flag`: a flag gives `service.host`."""
    kept = {name: value for name, value in environment.items() if not _is_link(name, value)}
    link = _LINK_URL.fullmatch(environment.get("CAROUSEL_PORT", ""))
    if link and kept.get(_HOST) == link["host"]:
        del kept[_HOST]
        # Whoever chose a host may well have chosen the Service's own port too, so then it stays.
        if kept.get(_PORT) == link["port"] and not host_is_flag:
            del kept[_PORT]
    return kept


def _is_link(name: str, value: str) -> bool:
    if name.endswith("_PORT") and _LINK_URL.fullmatch(value):
        return True
    return name not in (_HOST, _PORT) and bool(_LINK_NAME.search(name))
