"""The functions that a previewed write may call: those that compute from their arguments alone."""

from collections.abc import Collection

from sqlglot import exp

from sentry_dagster.features.preview.parse import refused
from sentry_dagster.features.preview.write import to_sql

_UNKNOWN = (exp.Anonymous, exp.AnonymousAggFunc)
_OUTSIDE = frozenset(
    """
    getenv getvariable current_setting secret try_secret list_secrets reflect try_reflect
    java_method sleep_ms write_log json_serialize_plan nextval setval next_value_for to_file
    vector_search remote_query predict glob query query_table sniff_csv cloud_files stats
    """.split()  # noqa: SIM905
)
_OUTSIDE_PREFIXES = ("read_", "http_", "ai_", "a_i_", "parquet_", "duckdb_", "pragma_")
_MAKE_ROWS = frozenset(
    """
    range generate_series exploding_generate_series unnest explode explode_outer posexplode
    posexplode_outer inline inline_outer stack json_tuple json_each variant_explode
    variant_explode_outer
    """.split()  # noqa: SIM905
)
_SPARK_BUILT_INS = frozenset(
    """
    aes_decrypt aes_encrypt array_repeat array_union arrays_overlap assert_true bigint bin binary
    bit_reverse bround btrim cardinality charindex conv crc32 date_part datediff datepart decimal e
    every exists expm1 find_in_set forall format_number from_csv from_xml get getdate hash
    histogram_numeric hll_sketch_agg hll_sketch_estimate hll_union hll_union_agg hypot
    is_valid_utf8 is_variant_null isnotnull isnull json_array_length log1p luhn_check make_date
    make_dt_interval make_timestamp_ltz make_timestamp_ntz make_valid_utf8 make_ym_interval
    map_concat map_entries map_filter map_values map_zip_with mask mean
    monotonically_increasing_id now nullifzero octet_length pmod positive printf raise_error
    regexp schema_of_csv schema_of_json schema_of_variant sentences session_window
    shiftrightunsigned smallint some std timestamp_micros timestamp_millis timestamp_seconds tinyint
    to_csv to_timestamp_ltz to_timestamp_ntz to_varchar to_variant_object to_xml transform_keys
    transform_values try_aes_decrypt try_avg try_make_interval try_make_timestamp try_mod
    try_parse_json try_parse_url try_sum try_to_binary try_to_date try_to_number try_to_timestamp
    try_url_decode try_variant_get url_decode url_encode user weekday window window_time xxhash64
    zeroifnull zip_with
    """.split()  # noqa: SIM905
)
"""Spark's built-in functions that sqlglot parses as unknown ones."""
ALIKE = frozenset(
    """
    abs add_months and any_value array array_max array_min array_size array_sort array_to_string
    ascii avg case cast ceil coalesce concat concat_ws contains count current_date
    current_timestamp date_part date_trunc day day_of_month day_of_year dense_rank ends_with exists
    exp explode extract filter first first_value flatten floor greatest hour if initcap
    json_extract_scalar lag last last_day last_value lead least left length levenshtein ln log
    logical_and logical_or lower make_date map_keys map_values max md5 min minute month ntile
    nullif nvl2 or pad power quarter rand range rank regexp_extract regexp_like regexp_replace
    regexp_split repeat replace reverse right round row_number safe_divide second sha sha2 sign
    split_part sqrt starts_with stddev stddev_pop str_position str_to_time struct substring sum
    time_str_to_time time_to_str timestamp_add timestamp_trunc transform translate trim try_cast
    ts_or_ds_to_date upper var_map variance week_of_year year
    """.split()  # noqa: SIM905
)
"""The functions, by sqlglot's names, that DuckDB computes as Spark does. A test runs each on both.
"""


def name_of(call: exp.Func) -> str:
    return (call.name if isinstance(call, _UNKNOWN) else call.sql_name()).lower()


def check_alike(call: exp.Func, allowed: Collection[str]) -> None:
    """Refuse a Databricks function that DuckDB may compute another way."""
    if name_of(call) in ALIKE:
        return
    written = to_sql(call, "databricks").partition("(")[0].lower()
    name = written if written.isidentifier() else name_of(call)
    if name not in map(str.lower, allowed):
        raise refused(
            f"DuckDB runs this preview, and its {name}() may differ from Spark's. Preview it on a "
            "warehouse, or list it under `agents.allow_functions` to take DuckDB's."
        )


def check_function(call: exp.Func, allowed: Collection[str], *, locked: bool) -> None:
    """Refuse a function call that may reach files, the network or the engine's state.

    A `locked` engine can reach none of those, so it may call functions that are not listed here. On
    a warehouse an unlisted function may be user-defined and do anything, so it must be in
    `allowed`.
    """
    name, owner = name_of(call), call.parent
    in_from = isinstance(owner, exp.Table | exp.Lateral) and call.arg_key == "this"
    if isinstance(owner, exp.Dot) and call.arg_key == "expression":
        qualifier = [part.name for part in owner.this.find_all(exp.Identifier, bfs=False)]
    else:
        qualifier = [owner.catalog, owner.db] if in_from and isinstance(owner, exp.Table) else []
    full = ".".join(filter(None, [*qualifier, name])).lower()
    if name in ("identifier", "dynamic_identifier"):
        raise refused("IDENTIFIER(...) hides a name until it runs. Write the name out.")
    if name in _OUTSIDE or name.startswith(_OUTSIDE_PREFIXES):
        raise refused(
            f"{name}() reaches files, the network or the engine's own state. "
            "Load what it gives into a table, and read that."
        )
    if full in allowed or (full == name and name in _MAKE_ROWS):
        return
    built_in = not isinstance(call, _UNKNOWN) or name in _SPARK_BUILT_INS
    if in_from or not (locked or (built_in and full == name)):
        raise refused(
            f"{full}() is not known to stay away from files and the network. "
            "If it does stay away, list it under `agents.allow_functions`."
        )
