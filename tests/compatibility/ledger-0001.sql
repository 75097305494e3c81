BEGIN TRANSACTION;
CREATE TABLE sentry_alerts (
	seq INTEGER NOT NULL,
	place TEXT NOT NULL,
	table_name TEXT NOT NULL,
	channel TEXT NOT NULL,
	held BOOLEAN NOT NULL,
	body JSON NOT NULL,
	attempts INTEGER NOT NULL,
	due DOUBLE,
	PRIMARY KEY (seq)
);
CREATE TABLE sentry_approvals (
	assessment TEXT NOT NULL,
	place TEXT NOT NULL,
	table_name TEXT NOT NULL,
	subject TEXT,
	rules JSON NOT NULL,
	schema_changes TEXT,
	body JSON NOT NULL,
	PRIMARY KEY (assessment)
);
INSERT INTO "sentry_approvals" VALUES('0ecfc0b69a14','delta:../lake','main.sales.orders',NULL,'["rows-removed: needs_human"]',NULL,'{"assessment": "0ecfc0b69a14", "by": "sales", "reason": "archived", "at": "2026-12-25T07:01:39.088801Z", "authenticated": false, "forced": false}');
CREATE TABLE sentry_assessments (
	seq INTEGER NOT NULL,
	id TEXT NOT NULL,
	place TEXT NOT NULL,
	table_name TEXT NOT NULL,
	at DOUBLE NOT NULL,
	fingerprint TEXT,
	baseline TEXT,
	failed BOOLEAN NOT NULL,
	body JSON NOT NULL,
	profile JSON,
	PRIMARY KEY (seq),
	UNIQUE (id),
	UNIQUE (fingerprint)
);
INSERT INTO "sentry_assessments" VALUES(1,'0078e7c983d5','delta:../lake','main.sales.orders',1.79818209668673205372e+09,'d598d4d026cdeb71b163b238fc48cfd588bef3c07ab57401992ac1fe6634a859','',0,'{"id": "0078e7c983d5", "table": "main.sales.orders", "context": "run", "verdict": "pass", "summary": "1,000 rows, and no earlier version to compare. Lineage lists no consumer.", "at": "2026-12-25T07:01:36.686732Z", "base": null, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "diff": {"method": "keyed", "base": null, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "rows": {"base": 0, "candidate": 1000, "added": 1000, "removed": 0, "changed": 0, "unchanged": 0}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 0, "new": 0}, "null": {"base": 0, "candidate": 0}, "examples": [], "segments": []}, "duplicate_rows": null, "columns": {}, "schema": [], "segments": [], "partitions": [], "partition_count": 0, "samples": [{"kind": "added", "key": {"order_id": "0"}, "before": null, "after": {"region": "APAC", "amount": "0.50"}}], "not_compared": {}, "notes": []}, "rules": [], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": null, "writes": [], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "base_accepted": false, "preview": false, "reads": [], "notes": [], "cost": {"statements": 9, "seconds": 0.722}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-1000-d56b2dd9da9b1a1b", "rows": 1000, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "25000.00"}}}');
INSERT INTO "sentry_assessments" VALUES(2,'0ecfc0b69a14','delta:../lake','main.sales.orders',1.79818209897282600402e+09,'c6d98e44de75a2a5a7c838c0c06cce5e8d655f8623907be50505fb498a9615df','0078e7c983d5',0,'{"id": "0ecfc0b69a14", "table": "main.sales.orders", "context": "run", "verdict": "needs_human", "summary": "100 rows removed (1,000 \u2192 900 rows). The total of amount fell by 10%. Lineage lists no consumer.", "at": "2026-12-25T07:01:38.972826Z", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "diff": {"method": "keyed", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "rows": {"base": 1000, "candidate": 900, "added": 0, "removed": 100, "changed": 0, "unchanged": 900}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 0, "new": 0}, "null": {"base": 0, "candidate": 0}, "examples": [], "segments": []}, "duplicate_rows": null, "columns": {"order_id": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "region": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "amount": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": {"base": "25000.00", "candidate": "22500.00"}}}, "schema": [], "segments": [], "partitions": [], "partition_count": 0, "samples": [{"kind": "removed", "key": {"order_id": "900"}, "before": {"region": "APAC", "amount": "0.50"}, "after": null}], "not_compared": {}, "notes": []}, "rules": [{"name": "rows-removed", "verdict": "needs_human", "reason": "100 rows removed (10%; the limit is 1%)", "subjects": ["rows"], "carried": false}], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": {"sql": "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 0", "version": 0}, "writes": [{"version": 1, "operation": "WRITE", "upkeep": false, "at": "2026-12-25T07:01:37.480000Z", "user": null, "job": null, "assessment": null}], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "base_accepted": true, "preview": false, "reads": [], "notes": [], "cost": {"statements": 24, "seconds": 1.106}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-900-9086ccc309dd07ea", "rows": 900, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "22500.00"}}}');
INSERT INTO "sentry_assessments" VALUES(3,'fe0f449896c3','delta:../lake','main.sales.orders',1.79818210044228696826e+09,'92cc0abac3a71f7c4bf8ada94e1c999c916ea83221c852a55bd65594d4a72585','0ecfc0b69a14',0,'{"id": "fe0f449896c3", "table": "main.sales.orders", "context": "run", "verdict": "block", "summary": "40 rows added (900 \u2192 940 rows). 40 new duplicate keys on order_id. 100% of affected rows are region = APAC. The total of amount rose by 4.18%. Lineage lists no consumer.", "at": "2026-12-25T07:01:40.442287Z", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 2, "digest": null}, "diff": {"method": "keyed", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 2, "digest": null}, "rows": {"base": 900, "candidate": 940, "added": 40, "removed": 0, "changed": 0, "unchanged": 900}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 40, "new": 40}, "null": {"base": 0, "candidate": 0}, "examples": [{"order_id": "0"}], "segments": [{"column": "region", "value": "APAC", "affected": 80, "share_pct": 100.0, "table_share_pct": 25.0}]}, "duplicate_rows": null, "columns": {"order_id": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "region": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "amount": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": {"base": "22500.00", "candidate": "23440.00"}}}, "schema": [], "segments": [{"column": "region", "value": "APAC", "affected": 40, "share_pct": 100.0, "table_share_pct": 25.0}], "partitions": [], "partition_count": 0, "samples": [{"kind": "added", "key": {"order_id": "0"}, "before": null, "after": {"region": "APAC", "amount": "0.50"}}], "not_compared": {}, "notes": []}, "rules": [{"name": "fan-out", "verdict": "block", "reason": "40 new duplicate keys", "subjects": ["keys"], "carried": false}], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": {"sql": "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 1", "version": 1}, "writes": [{"version": 2, "operation": "WRITE", "upkeep": false, "at": "2026-12-25T07:01:39.418000Z", "user": null, "job": null, "assessment": null}], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "base_accepted": true, "preview": false, "reads": [], "notes": [], "cost": {"statements": 27, "seconds": 0.885}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-940-4272e5e76b8e8d62", "rows": 940, "key_columns": ["order_id"], "duplicate_keys": 40, "duplicate_rows": 40, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "23440.00"}}}');
CREATE TABLE sentry_baselines (
	seq INTEGER NOT NULL,
	place TEXT NOT NULL,
	table_name TEXT NOT NULL,
	identity TEXT,
	version BIGINT,
	assessment TEXT,
	body JSON NOT NULL,
	PRIMARY KEY (seq)
);
INSERT INTO "sentry_baselines" VALUES(1,'delta:../lake','main.sales.orders',NULL,NULL,NULL,'{"snapshot": null, "profile": null, "ground": null, "assessment": null, "at": null}');
INSERT INTO "sentry_baselines" VALUES(2,'delta:../lake','main.sales.orders','00000000-0000-4000-8000-000000000001',0,'0078e7c983d5','{"snapshot": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "profile": {"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-1000-d56b2dd9da9b1a1b", "rows": 1000, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "25000.00"}}}, "ground": "verdict", "assessment": "0078e7c983d5", "at": "2026-12-25T07:01:36.974921Z"}');
INSERT INTO "sentry_baselines" VALUES(3,'delta:../lake','main.sales.orders','00000000-0000-4000-8000-000000000001',1,'0ecfc0b69a14','{"snapshot": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "profile": {"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": []}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-900-9086ccc309dd07ea", "rows": 900, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "22500.00"}}}, "ground": "approval", "assessment": "0ecfc0b69a14", "at": "2026-12-25T07:01:39.144494Z"}');
CREATE TABLE sentry_bypasses (
	seq INTEGER NOT NULL,
	table_name TEXT,
	at DOUBLE NOT NULL,
	until DOUBLE NOT NULL,
	reason TEXT NOT NULL,
	declared_by TEXT NOT NULL,
	PRIMARY KEY (seq)
);
INSERT INTO "sentry_bypasses" VALUES(1,'main.sales.orders',1.79818210061719250679e+09,1.79818210063795781133e+09,'month end','finance');
CREATE TABLE sentry_graphs (
	source TEXT NOT NULL,
	fingerprint TEXT NOT NULL,
	body JSON NOT NULL,
	PRIMARY KEY (source)
);
INSERT INTO "sentry_graphs" VALUES('dagster:all','0da6eaab7013eebaea9f9ae054edb94b4cbaec71a6e7e40aab2ce4c1bae44d15','{"edges": {"main.sales.orders": ["asset:revenue"]}, "entities": {}, "column_edges": []}');
CREATE TABLE sentry_groups (
	id TEXT NOT NULL,
	at DOUBLE NOT NULL,
	members JSON NOT NULL,
	body JSON NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE sentry_leases (
	name TEXT NOT NULL,
	holder TEXT NOT NULL,
	until DOUBLE NOT NULL,
	PRIMARY KEY (name)
);
CREATE TABLE sentry_ledger_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT sentry_ledger_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sentry_ledger_version" VALUES('0001');
CREATE INDEX sentry_assessments_by_table ON sentry_assessments (table_name, place, seq);
CREATE INDEX sentry_assessments_by_baseline ON sentry_assessments (table_name, baseline, seq);
CREATE INDEX sentry_baselines_by_table ON sentry_baselines (table_name, place, seq);
CREATE INDEX sentry_approvals_by_table ON sentry_approvals (table_name, place);
CREATE INDEX sentry_alerts_by_table ON sentry_alerts (table_name, channel, seq);
CREATE INDEX sentry_alerts_by_due ON sentry_alerts (due);
COMMIT;
