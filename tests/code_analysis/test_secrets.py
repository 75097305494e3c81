import subprocess
import sys

import pytest

from sentry_dagster.code_analysis.cells import split_cells
from sentry_dagster.code_analysis.secrets import find_secrets, hide_emails, hide_secrets
from tests.support.scanning import PASSWORD, TOKEN

AWS_KEY = "AK" + "IA" + TOKEN[-16:].upper()


def values(text, language="python"):
    return [s.value for cell in split_cells("x", text, language) for s in find_secrets(cell)]


@pytest.mark.parametrize(
    ("template", "language"),
    [
        ('db_password = "@@"', "python"),
        ("connect(user='etl', password='@@')", "python"),
        ('options = {"sfPassword": "@@"}', "python"),
        ('api_key: str = "@@"', "python"),
        ('reader.option("password", "@@")', "python"),
        ('os.getenv("DB_PASSWORD", "@@")', "python"),
        ('spark.conf.set(\n  "x", 1); spark.conf.set("fs.s3a.secret.key",\n  "@@")', "python"),
        ('spark.conf.set(\n  "fs.azure.account.key.shop.dfs.invalid",\n  "@@")', "python"),
        ('url = "jdbc:sqlserver://db;user=etl;password=@@;ssl=1"', "python"),
        ('url = "postgresql://etl:@@' + '@db/shop"', "python"),
        ('val token = "@@"', "scala"),
        ("CREATE CONNECTION c OPTIONS (user 'etl', password '@@')", "sql"),
        ("ALTER USER etl SET PASSWORD = '@@'", "sql"),
        ("SELECT id FROM users WHERE password = '@@'", "sql"),
        ("  client_secret: @@", "yaml"),
        ("variables:\n  db_password:\n    description: x\n    default: @@", "yaml"),
        ("- name: db_password\n  default: '@@'", "yaml"),
        ('parameters: ["--db-password", "@@"]', "yaml"),
        ('password = f"@@"', "python"),
        ('password = """@@"""', "python"),
        ('password = (\n    "@@"\n)', "python"),
        ('get(url, auth=("etl", "@@"))', "python"),
        ('dsn = "Password=@@;User=etl"', "python"),
        ('dsn = "host=db password=@@"', "python"),
        ('url = "https://files.invalid/c?sv=1&sig=@@"', "python"),
        ("SET fs.azure.account.key.shop.dfs.invalid = @@;", "sql"),
        ("CREATE USER etl IDENTIFIED BY '@@'", "sql"),
        ("export API_TOKEN=@@", "sh"),
        ("mysql --password=@@ shop", "sh"),
    ],
)
def test_a_literal_given_to_a_secret_name_is_found(template, language):
    assert values(template.replace("@@", PASSWORD, 1), language) == [PASSWORD]


@pytest.mark.parametrize("value", [TOKEN, AWS_KEY], ids=["databricks", "aws"])
@pytest.mark.parametrize("before", ["x = ", "# once: ", "x = 1; " * 2000], ids=len)
def test_a_providers_format_is_found_wherever_it_stands(value, before):
    assert values(f'{before}"{value}"') == [value]


@pytest.mark.parametrize(
    "text",
    [
        'password = dbutils.secrets.get(scope="shop", key="db-password")',
        'token = dbutils.secrets.get("shop", "token")',
        'password = os.environ["DB_PASSWORD"]',
        'password = f"{prefix}1234"',
        'password = "<your password>"',
        'password = "{{secrets/shop/db}}"',
        'api_key = "XXXXXXXXXXXXXXXX"',
        'secret_scope = "shop2024prod"',
        'secret_key = "orders-reader"',
        'password_key = "db_password"',
        'types = {"password": "string", "token": "StringType"}',
        'url = "jdbc:x;password=" + password + ";ssl=1"',
        'dsn = "password=%s" % password',
        'connect(user="etl", password=stored_pw1)',
        'auth = "OAuth2Flow"',
        'eos_token = "endOfText1"',
        'columns = ["password", "created1"]',
        'if kind == "password" or password == other: pass',
        'url = f"postgresql://{user}:{password}@db/shop"',
        f'# password = "{PASSWORD}"',
    ],
)
def test_a_reference_a_placeholder_or_a_comment_is_no_credential(text):
    assert values(text) == []


@pytest.mark.parametrize(
    ("text", "language", "found"),
    [
        ("SELECT id FROM users u WHERE u.password = 'expired'", "sql", []),
        (
            "SELECT CASE WHEN (`pwd` = 'Locked') THEN 1 END FROM t WHERE\n  pwd = 'NOT_SET'",
            "sql",
            [],
        ),
        ("UPDATE users SET password = 'reset' WHERE x AND token = 'Revoked_today'", "sql", []),
        ("df.filter(\"password = 'expired'\")", "python", []),
        ("ALTER USER etl SET password = 'expired'", "sql", ["expired"]),
        ("connect(password='expired')", "python", ["expired"]),
    ],
)
def test_a_word_that_a_query_compares_or_stores_is_no_credential(text, language, found):
    assert values(text, language) == found


def test_no_credential_is_sent_anywhere_to_be_verified(monkeypatch):
    monkeypatch.setattr("requests.Session.request", lambda *_, **__: pytest.fail("a request"))
    slack = "xo" + "xb-123456789012-" + TOKEN[-24:]
    assert values(f"x = '{slack}', '{AWS_KEY}'", "python").count(slack) == 1


def test_the_detector_silences_no_warning_of_the_process():
    code = "from sentry_dagster.code_analysis.secrets import hide_secrets as h; import warnings; "
    code += "h('text that is long enough to search'); warnings.warn('heard')"
    assert b"heard" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def test_names_lose_credentials_and_emails():
    assert hide_secrets(f"/{TOKEN}/{PASSWORD.lower()}", [PASSWORD]) == "/[hidden]/[hidden]"
    assert hide_emails("/Users/data.team+x@example.com/load") == "/Users/[email]/load"
