"""Delta commits that were made in the past."""

import json
import time

from tests.support.lake import ORDERS, orders

HOUR, DAY = 3600, 86400


def backdate(lake, seconds, table=ORDERS):
    """Move the table's latest commit that far into the past."""
    path = max((lake.path(table) / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for line in path.read_text().splitlines()]
    for action in actions:
        if "commitInfo" in action:
            action["commitInfo"]["timestamp"] = int((time.time() - seconds) * 1000)
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def load(lake, ago=0, table=ORDERS):
    """Append a hundred new orders, as of that many seconds ago."""
    start = 100 * len(list((lake.path(table) / "_delta_log").glob("*.json")))
    lake.append(orders(start, start + 100), table)
    backdate(lake, ago, table)


def load_daily(lake, days, last):
    """Load on that many days in a row, the last of them `last` seconds ago."""
    for day in reversed(range(days)):
        load(lake, last + day * DAY)
