"""The values that a property's `format` allows.

The patterns are for a whole text, in the syntax that both engines have. Where a standard leaves
room, they let a value pass.
"""

import re

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_LABEL = r"[0-9A-Za-z](?:[-0-9A-Za-z]{0,61}[0-9A-Za-z])?"
_HEX = "[0-9A-Fa-f]"


def _ipv6() -> str:
    """Eight groups, of which one run may be left out as `::`. The last two may be IPv4."""
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    endings = [f"(?:{group}:){{{n}}}{last_two}" for n in range(5, -1, -1)] + [group, ""]
    shortened = (
        (f"(?:(?:{group}:){{0,{most - 1}}}{group})?" if most else "") + f"::{ending}"
        for most, ending in enumerate(endings)
    )
    return "|".join([f"(?:{group}:){{6}}{last_two}", *shortened])


PATTERNS = {
    "email": r'(?:[^@\s]+|"[^"]*")@[^@\s]+',
    "uuid": rf"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    "uri": r"[A-Za-z][-+.0-9A-Za-z]*:\S*",
    "hostname": rf"{_LABEL}(?:\.{_LABEL})*\.?",
    "ipv4": _IPV4,
    "ipv6": _ipv6(),
}


def integer_range(format: str) -> tuple[int, int] | None:
    """The least and the greatest value of a format like `i32` or `u8`, or None for any other."""
    if not (found := re.fullmatch(r"([iu])(8|16|32|64|128)", format)):
        return None
    size = 2 ** int(found[2])
    return (0, size - 1) if found[1] == "u" else (-size // 2, size // 2 - 1)
