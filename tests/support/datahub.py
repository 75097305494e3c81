"""A stand-in for DataHub on loopback: a real GraphQL engine over the few types that we use.

Each request is validated against the schema below. What the mutations do is an imitation.
"""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from graphql import build_schema, graphql_sync

TOKEN = "dummy-datahub-token"
TYPES = {
    "dataset": ("Dataset", "DATASET"),
    "chart": ("Chart", "CHART"),
    "dashboard": ("Dashboard", "DASHBOARD"),
    "dataJob": ("DataJob", "DATA_JOB"),
    "dataFlow": ("DataFlow", "DATA_FLOW"),
    "mlFeature": ("MLFeature", "MLFEATURE"),
    "mlFeatureTable": ("MLFeatureTable", "MLFEATURE_TABLE"),
    "mlPrimaryKey": ("MLPrimaryKey", "MLPRIMARY_KEY"),
    "mlModel": ("MLModel", "MLMODEL"),
    "mlModelGroup": ("MLModelGroup", "MLMODEL_GROUP"),
}
OWN_MUTATION = ("Dataset", "Chart", "Dashboard", "DataJob", "DataFlow")
_ENTITY = "urn: String! type: EntityType!"
_LINEAGE = "lineage(input: LineageInput!): EntityLineageResult"
_DATASET = """exists: Boolean fineGrainedLineages: [FineGrainedLineage!]
    schemaMetadata(version: Long): SchemaMetadata editableSchemaMetadata: EditableSchemaMetadata"""


def _type(name):
    own = "name: String! description: String" if name[:2] == "ML" else "properties: Properties"
    return f"""type {name} implements Entity & EntityWithRelationships {{
        {_ENTITY} {_LINEAGE} {own} {_DATASET if name == "Dataset" else ""}
        tags: GlobalTags ownership: Ownership editableProperties: EditableProperties }}"""


def _own_mutation(name):
    return f"""
        extend type Mutation {{ update{name}(urn: String!, input: {name}UpdateInput!): {name} }}
        input {name}UpdateInput {{ editableProperties: {name}EditablePropertiesUpdate }}
        input {name}EditablePropertiesUpdate {{ description: String! }}"""


SCHEMA = build_schema(f"""
    scalar Long
    type Query {{ entities(urns: [String!]!): [Entity] entityExists(urn: String!): Boolean }}
    type Mutation {{
        createTag(input: CreateTagInput!): String
        batchAddTags(input: BatchAddTagsInput!): Boolean
        batchRemoveTags(input: BatchRemoveTagsInput!): Boolean
        updateDescription(input: DescriptionUpdateInput!): Boolean
    }}
    {" ".join(map(_own_mutation, OWN_MUTATION))}
    input CreateTagInput {{ id: String name: String! description: String }}
    input BatchAddTagsInput {{ tagUrns: [String!]! resources: [ResourceRefInput!]! }}
    input BatchRemoveTagsInput {{ tagUrns: [String!]! resources: [ResourceRefInput]! }}
    input ResourceRefInput {{ resourceUrn: String! }}
    input DescriptionUpdateInput {{ resourceUrn: String! description: String! }}
    input LineageInput {{ direction: LineageDirection! start: Int count: Int }}
    enum LineageDirection {{ UPSTREAM DOWNSTREAM }}
    enum EntityType {{ {" ".join(kind for _, kind in TYPES.values())} }}
    interface Entity {{ {_ENTITY} }}
    interface EntityWithRelationships implements Entity {{ {_ENTITY} {_LINEAGE} }}
    {" ".join(_type(name) for name, _ in TYPES.values())}
    type Properties {{ name: String! description: String }}
    type EditableProperties {{ description: String name: String }}
    type EntityLineageResult {{ total: Int relationships: [LineageRelationship!]! }}
    type LineageRelationship {{ entity: Entity }}
    type FineGrainedLineage {{ upstreams: [SchemaFieldRef!] downstreams: [SchemaFieldRef!] }}
    type SchemaFieldRef {{ urn: String! path: String! }}
    type SchemaMetadata {{ fields: [SchemaField!]! }}
    type EditableSchemaMetadata {{ editableSchemaFieldInfo: [SchemaField!] }}
    type SchemaField {{ fieldPath: String! tags: GlobalTags }}
    type GlobalTags {{ tags: [TagAssociation!] }}
    type TagAssociation {{ tag: Tag! }}
    type Tag {{ urn: String! properties: Properties }}
    type Ownership {{ owners: [Owner!] }}
    type Owner {{ owner: OwnerType! }}
    union OwnerType = CorpUser | CorpGroup
    type CorpUser {{ urn: String! }}
    type CorpGroup {{ urn: String! properties: CorpGroupProperties }}
    type CorpGroupProperties {{ displayName: String }}
""")


def dataset(name, platform="databricks"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


def tagged(names):
    return {"tags": [{"tag": {"urn": f"urn:li:tag:{name}"}} for name in sorted(names)]}


RAW, FEATURES = dataset("main.sales.orders"), dataset("main.ml.user_features")
TOTALS = dataset("main.sales.totals")
FEATURE = "urn:li:mlFeature:(user_features,region_affinity)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,recommender,PROD)"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.settings = {"server": f"http://127.0.0.1:{self.server_port}", "token": TOKEN}
        self.lineage = {"type": "datahub", "datahub": self.settings}
        self.stored, self.readers = {}, defaultdict(list)
        self.tags, self.edited, self.defined_tags = defaultdict(set), {}, set()
        self.requests, self.mutations, self.read_only = 0, [], set()
        self.edited_names = {}
        self.describes_all = False
        """Whether `updateDescription` takes every type, as it does since February 2026."""
        self.answer = None
        """A status and a body to give in place of the real answer."""

    def add(self, urn, reads=(), columns=(), ingested=None, owner=None, **fields):
        """`columns` holds triples of an upstream URN, its column, and this dataset's column."""
        name = urn.rstrip(")").split(",")[1]
        group = {"__typename": "CorpGroup", "urn": f"urn:li:corpGroup:{owner}"}
        self.stored[urn] = {
            "name": name,
            "description": ingested,
            "properties": {"name": name, "description": ingested},
            "ownership": owner and {"owners": [{"owner": group}]},
            "fineGrainedLineages": [
                {"upstreams": [{"urn": up, "path": a}], "downstreams": [{"urn": urn, "path": b}]}
                for up, a, b in columns
            ],
            **fields,
        }
        for source in reads:
            self.readers[source].append(urn)

    def entities(self, _, urns):
        return [self._entity(urn) for urn in urns]

    def entityExists(self, _, urn):
        return urn in self.stored or urn in self.defined_tags

    def createTag(self, _, input):
        urn = f"urn:li:tag:{input['id']}"
        assert urn not in self.defined_tags, "This Tag already exists!"
        self.defined_tags.add(urn)
        return urn

    def batchAddTags(self, _, input):
        assert set(input["tagUrns"]) <= self.defined_tags, "The tag does not exist."
        return self._retag(input, set.update)

    def batchRemoveTags(self, _, input):
        return self._retag(input, set.difference_update)

    def updateDescription(self, _, input):
        kind = TYPES[input["resourceUrn"].split(":")[2]][0]
        assert self.describes_all or kind not in OWN_MUTATION, "Unsupported resource type."
        self.edited[self._writable(input["resourceUrn"])] = input["description"]
        return True

    def updateDataset(self, _, urn, input):
        self.edited[self._writable(urn)] = input["editableProperties"]["description"]
        self.edited_names.pop(urn, None)
        return self._entity(urn)

    updateChart = updateDashboard = updateDataJob = updateDataFlow = updateDataset

    def _retag(self, input, change):
        for resource in input["resources"]:
            names = [urn.removeprefix("urn:li:tag:") for urn in input["tagUrns"]]
            change(self.tags[self._writable(resource["resourceUrn"])], names)
        return True

    def _writable(self, urn):
        assert urn in self.stored, "The entity does not exist."
        assert urn not in self.read_only, "Unauthorized to perform this action."
        self.mutations.append(urn)
        return urn

    def _entity(self, urn):
        def lineage(_, input):
            readers = self.readers[urn] if input["direction"] == "DOWNSTREAM" else []
            page = readers[input["start"] :][: input["count"]]
            related = [{"entity": self._entity(reader)} for reader in page]
            return {"total": len(readers), "relationships": related}

        name, kind = TYPES[urn.split(":")[2]]
        if urn not in self.stored and name != "Dataset":
            return None
        edited = {"description": self.edited.get(urn), "name": self.edited_names.get(urn)}
        return {
            "__typename": name,
            "urn": urn,
            "type": kind,
            "exists": urn in self.stored,
            "lineage": lineage,
            "tags": tagged(self.tags[urn]) if self.tags[urn] else None,
            "editableProperties": edited if urn in self.edited else None,
            **self.stored.get(urn, {}),
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub = self.server
        hub.requests += 1
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (self.path, self.headers["Authorization"]) != ("/api/graphql", f"Bearer {TOKEN}"):
            status, body = 401, ""
        elif hub.answer:
            status, body = hub.answer
        else:
            variables = request["variables"]
            result = graphql_sync(SCHEMA, request["query"], hub, variable_values=variables)
            status, body = 200, json.dumps(result.formatted)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    """The orders' region feeds a feature table, a feature and a model. The amount feeds totals."""
    with Hub() as hub:
        hub.add(RAW)
        hub.add(FEATURES, [RAW], [(RAW, "region", "region_affinity")], "From ingestion.", "ml")
        hub.add(TOTALS, [RAW], [(RAW, "[version=2.0].[type=double].amount", "total")])
        hub.add(FEATURE, [FEATURES])
        hub.add(MODEL, [FEATURE], owner="ranking")
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
