"""The ledger: a SQL database of assessments, approvals and accepted versions."""

from sentry_dagster.ledger.alerts import Alerts
from sentry_dagster.ledger.approvals import Approvals
from sentry_dagster.ledger.arrivals import ArrivalLog
from sentry_dagster.ledger.assessments import Assessments
from sentry_dagster.ledger.baselines import Baselines
from sentry_dagster.ledger.bypasses import Bypasses
from sentry_dagster.ledger.database import Database
from sentry_dagster.ledger.graphs import Graphs
from sentry_dagster.ledger.leases import Leases
from sentry_dagster.ledger.loads import Loads
from sentry_dagster.ledger.overview import Overview


class Ledger:
    """One store for each kind of record. `database.write()` makes their calls one transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.assessments = Assessments(database)
        self.baselines = Baselines(database)
        self.loads = Loads(database)
        self.approvals = Approvals(database)
        self.leases = Leases(database)
        self.graphs = Graphs(database)
        self.bypasses = Bypasses(database)
        self.alerts = Alerts(database)
        self.arrivals = ArrivalLog(database)
        self.overview = Overview(database)
