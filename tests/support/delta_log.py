"""Writes, by the Delta protocol, what deltalake cannot: deletion vectors and mapped columns."""

import base64
import json
import struct
import uuid
import zlib

import pyarrow.parquet as pq

_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def field(name, kind, stored=None, number=None):
    mapping = {"delta.columnMapping.physicalName": stored, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "nullable": True, "metadata": mapping if stored else {}}


def struct_of(*fields):
    return {"type": "struct", "fields": list(fields)}


class HandWritten:
    """A table whose commits are written action by action."""

    def __init__(self, folder, *features):
        self.folder, self.features = folder, list(features)
        (folder / "_delta_log").mkdir(parents=True)

    def commit(self, *actions):
        version = len(list(self.folder.glob("_delta_log/*.json")))
        features = {"readerFeatures": self.features, "writerFeatures": self.features}
        protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
        lines = map(json.dumps, actions if version else (protocol, *actions))
        (self.folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(lines))

    def metadata(self, *fields, partition_by=(), **settings):
        return {
            "metaData": {
                "id": "hand-written",
                "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps(struct_of(*fields)),
                "partitionColumns": list(partition_by),
                "configuration": {f"delta.{name}": value for name, value in settings.items()},
            }
        }

    def add(self, data, **partition):
        path = self.folder / f"{uuid.uuid4()}.parquet"
        pq.write_table(data, path)
        return self.added(path, data.num_rows, partition)

    def added(self, path, rows, partition=None):
        facts = {"size": path.stat().st_size, "modificationTime": 0, "dataChange": True}
        stats = json.dumps({"numRecords": rows})
        return {
            "add": {"path": path.name, "partitionValues": partition or {}, "stats": stats, **facts}
        }

    def delete(self, added, *positions):
        """The actions that give a file a deletion vector, in place of the one it had."""
        count = len(positions)
        bitmap = struct.pack(f"<IIHHI{count}H", 12346, 1, 0, count - 1, 16, *positions)
        data, name = struct.pack("<IQI", 1681511377, 1, 0) + bitmap, uuid.uuid4()
        framed = struct.pack(">BI", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data))
        (self.folder / f"deletion_vector_{name}.bin").write_bytes(framed)
        vector = {
            "storageType": "u",
            "pathOrInlineDv": base64.b85encode(name.bytes)
            .decode()
            .translate(str.maketrans(_B85, _Z85)),
            "offset": 1,
            "sizeInBytes": len(data),
            "cardinality": count,
        }
        return {"remove": added["add"]}, {"add": {**added["add"], "deletionVector": vector}}
