"""A shop's tables, written day by day as its pipelines would write them. No load is faulty."""

from datetime import date, timedelta

from deltalake import write_deltalake

from tests.support.lake import arrow

ORDERS, CUSTOMERS = "main.shop.orders", "main.shop.customers"
REVENUE, FEATURES = "main.shop.revenue", "main.shop.features"
START, KEPT_DAYS = date(2024, 1, 1), 45
_REGION = "['APAC', 'EMEA', 'EMEA', 'LATAM', 'NA', 'NA'][(dice({}, 2) % 6 + 1)::int]"


def _date(day):
    return f"date '{START}' + ({day})::int"


def _orders(today):
    """Every order as it stands on a day. One in twenty arrives up to three days late."""
    size = "200 * (1 + d / 200) * if(d % 7 >= 5, 0.55, 1) * (0.9 + hash(d) % 20 / 100)"
    return f"""
        select d * 100000 + i as order_id, {_date("d")} as order_date,
          (dice(order_id, 1) % (2000 + 20 * d))::bigint as customer_id,
          {_REGION.format("order_id")} as region,
          exp(3 + (dice(order_id, 3) % 1000 + dice(order_id, 4) % 1000) / 700)::decimal(12, 2)
            as amount,
          if({today} - d >= 1 + dice(order_id, 5) % 3,
             order_date + (1 + dice(order_id, 5) % 3)::int, null) as shipped_on,
          case when {today} - d >= 9 and dice(order_id, 6) % 30 = 0 then 'returned'
               when shipped_on is not null then 'shipped' else 'new' end as status,
          d + if(dice(order_id, 7) % 20 = 0, 1 + dice(order_id, 8) % 3, 0)::int as arrives
        from range({today} + 1) days(d), range(800) r(i) where i < {size} and arrives <= {today}"""


def _customers(today):
    """A type 2 dimension. Twenty customers join each day, and about 1% move to a new tier."""
    versions = f"""
        select c, d from range({2000 + 20 * today}) customers(c), range({today} + 1) days(d)
        where d = greatest((c - 2000) // 20 + 1, 0)
          or d > (c - 2000) // 20 + 1 and dice(c, d) % 100 = 0"""
    return f"""
        select d * 100000 + c as customer_sk, c as customer_id, {_REGION.format("c")} as region,
          ['basic', 'basic', 'plus', 'gold'][(dice(c, -d) % 4 + 1)::int] as tier,
          'user' || c || '@example.com' as email, {_date("d")} as valid_from,
          lead(valid_from) over (partition by c order by d) as valid_to,
          valid_to is null as is_current
        from ({versions})"""


def _features(first, last, columns):
    kinds = [
        "(dice(id, {0}) % 10000 / 10 ^ ({0} % 5))::double",
        "(dice(id, {0}) % (2 + {0} % 9))::int",
        "if(dice(id, {0}) % 100 < {0} % 60, null, 'v' || dice(id, -{0}) % (2 + {0} % 6))",
        "dice(id, {0}) % 100 < {0} % 50",
        "exp(dice(id, {0}) % 1000 / 100) * (1 + dice(d, {0}) % 30 / 100)",
    ]
    values = ", ".join(f"{kinds[i % 5].format(i)} as f{i}" for i in range(columns - 2))
    rows = f"""select d, d * 1000 + i as id from range({first}, {last + 1}) days(d), range(110) r(i)
               where i < 90 + d * 7 % 20"""
    return f"select id, {_date('d')} as seen_on, {values} from ({rows})"


class Shop:
    def __init__(self, lake, columns=500):
        self.lake, self.columns, self.purged_before = lake, columns, START

    @property
    def tables(self):
        """The purge's date is written out, as the simulation's days are not the clock's."""
        return {
            ORDERS: {"keys": ["order_id"], "purge": f"order_date < date '{self.purged_before}'"},
            CUSTOMERS: {"keys": ["customer_sk"]},
            REVENUE: {"keys": ["order_date", "region"]},
            FEATURES: {"keys": ["id"]},
        }

    def write(self, day):
        """The first call writes everything up to its day, and later ones must follow day by day."""
        first = day if self.lake.path(ORDERS).exists() else 0
        today = START + timedelta(day)
        orders = f"select * exclude (arrives) from ({_orders(day)})"
        self._merge(ORDERS, "order_id", f"{orders} where order_date >= {_date(first - 10)}")
        if today.day == 1 and day > KEPT_DAYS:
            self.purged_before = today - timedelta(KEPT_DAYS)
            self.lake.delta(ORDERS).delete(f"order_date < '{self.purged_before}'")
        touched = f"from ({_customers(day)}) where coalesce(valid_to, valid_from) >= {_date(first)}"
        self._merge(CUSTOMERS, "customer_sk", touched)
        totals = "count(*) as orders, sum(amount) as revenue, count(shipped_on) as shipped"
        self.lake.write(
            f"select order_date, region, {totals} from ({orders}) group by all", REVENUE
        )
        self.lake.append(_features(first, day, self.columns), FEATURES)

    def _merge(self, table, key, query):
        if not self.lake.path(table).exists():
            return write_deltalake(self.lake.path(table), arrow(query))
        merge = self.lake.delta(table).merge(arrow(query), f"t.{key} = s.{key}", "s", "t")
        return merge.when_matched_update_all().when_not_matched_insert_all().execute()
