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
INSERT INTO "sentry_approvals" VALUES('d07675e6f208','delta:../lake','main.sales.orders',NULL,'["rows-removed: needs_human"]',NULL,'{"assessment": "d07675e6f208", "by": "sales", "reason": "archived", "at": "2026-12-25T13:49:09.705052Z", "authenticated": false, "forced": false, "new_normal": false}');
CREATE TABLE sentry_arrivals (
	table_name TEXT NOT NULL,
	place TEXT NOT NULL,
	body JSON NOT NULL,
	times JSON NOT NULL,
	PRIMARY KEY (table_name, place)
);
INSERT INTO "sentry_arrivals" VALUES('main.sales.orders','delta:../lake','{"identity": "00000000-0000-4000-8000-000000000001", "version": 2, "last_write": 1790000000.0, "since": 1790000000.0, "expected_by": null, "digest": null, "scope": null}','[1790000000]');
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
INSERT INTO "sentry_assessments" VALUES(1,'84ed94e41afa','delta:../lake','main.sales.orders',1.7982065487703740597e+09,'9ebbc384422e00c4111f9ab654b67040449bb343b7b8d9ba68f712671bc54958','',0,'{"id": "84ed94e41afa", "table": "main.sales.orders", "context": "run", "verdict": "pass", "summary": "1,000 rows, and no earlier version to compare. It feeds main.sales.revenue.", "at": "2026-12-25T13:49:08.770374Z", "base": null, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "diff": {"method": "keyed", "base": null, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "rows": {"base": 0, "candidate": 1000, "added": 1000, "removed": 0, "changed": 0, "unchanged": 0}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 0, "new": 0}, "null": {"base": 0, "candidate": 0}, "examples": [], "segments": []}, "duplicate_rows": null, "columns": {}, "schema": [], "segments": [], "partitions": [], "partition_count": 0, "samples": [{"kind": "added", "key": {"order_id": "0"}, "before": null, "after": {"region": "APAC", "amount": "0.50"}}, {"kind": "added", "key": {"order_id": "1"}, "before": null, "after": {"region": "EMEA", "amount": "1.50"}}, {"kind": "added", "key": {"order_id": "2"}, "before": null, "after": {"region": "LATAM", "amount": "2.50"}}, {"kind": "added", "key": {"order_id": "3"}, "before": null, "after": {"region": "NA", "amount": "3.50"}}, {"kind": "added", "key": {"order_id": "4"}, "before": null, "after": {"region": "APAC", "amount": "4.50"}}], "not_compared": {}, "notes": []}, "rules": [], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [{"id": "main.sales.revenue", "name": "main.sales.revenue", "kind": "table", "depth": 1, "owner": null, "tags": {}, "url": null, "via": "main.sales.orders", "impact": "at_risk", "path": ["main.sales.orders", "main.sales.revenue"], "columns": {}}], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": null, "writes": [], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "drift": null, "base_accepted": false, "preview": false, "reads": [], "notes": [], "cost": {"statements": 10, "seconds": 0.141}, "load": {"rows": 1000, "history": 0, "findings": [], "volume": null, "event_time": null, "purged": 0, "removed_periods": null, "note": "There is no earlier version, so there is no load to judge."}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "collation": "UTF8_BINARY"}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-1000-7033b76f031af973", "rows": 1000, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "25000.00"}}}');
INSERT INTO "sentry_assessments" VALUES(2,'d07675e6f208','delta:../lake','main.sales.orders',1.79820654965217900274e+09,'bd8cec511895b4ecd26359982787612100573251b863516ec1a687cff7949bab','84ed94e41afa',0,'{"id": "d07675e6f208", "table": "main.sales.orders", "context": "run", "verdict": "needs_human", "summary": "100 rows removed (1,000 \u2192 900 rows). The total of amount fell by 10%. It feeds main.sales.revenue.", "at": "2026-12-25T13:49:09.652179Z", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "diff": {"method": "keyed", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "rows": {"base": 1000, "candidate": 900, "added": 0, "removed": 100, "changed": 0, "unchanged": 900}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 0, "new": 0}, "null": {"base": 0, "candidate": 0}, "examples": [], "segments": []}, "duplicate_rows": null, "columns": {"order_id": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "region": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "amount": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": {"base": "25000.00", "candidate": "22500.00"}}}, "schema": [], "segments": [], "partitions": [], "partition_count": 0, "samples": [{"kind": "removed", "key": {"order_id": "900"}, "before": {"region": "APAC", "amount": "0.50"}, "after": null}, {"kind": "removed", "key": {"order_id": "901"}, "before": {"region": "EMEA", "amount": "1.50"}, "after": null}, {"kind": "removed", "key": {"order_id": "902"}, "before": {"region": "LATAM", "amount": "2.50"}, "after": null}, {"kind": "removed", "key": {"order_id": "903"}, "before": {"region": "NA", "amount": "3.50"}, "after": null}, {"kind": "removed", "key": {"order_id": "904"}, "before": {"region": "APAC", "amount": "4.50"}, "after": null}], "not_compared": {}, "notes": []}, "rules": [{"name": "rows-removed", "verdict": "needs_human", "reason": "100 rows removed (10%; the limit is 1%)", "subjects": ["rows"], "carried": false}], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [{"id": "main.sales.revenue", "name": "main.sales.revenue", "kind": "table", "depth": 1, "owner": null, "tags": {}, "url": null, "via": "main.sales.orders", "impact": "at_risk", "path": ["main.sales.orders", "main.sales.revenue"], "columns": {}}], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": {"sql": "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 0", "version": 0}, "writes": [{"version": 1, "operation": "WRITE", "upkeep": false, "at": "2026-12-25T13:49:08.941000Z", "user": null, "job": null, "assessment": null, "git_commit": null, "overwrite": true, "brings_rows": true, "restores": null}], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "drift": null, "base_accepted": true, "preview": false, "reads": [], "notes": [], "cost": {"statements": 29, "seconds": 0.553}, "load": {"rows": 0, "history": 0, "findings": [], "volume": null, "event_time": null, "purged": 0, "removed_periods": null, "note": "The table''s history has 0 loads of the 7 that learning needs, so the load was judged only for gross faults."}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "collation": "UTF8_BINARY"}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-900-c1d61e59286fdd0e", "rows": 900, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "22500.00"}}}');
INSERT INTO "sentry_assessments" VALUES(3,'cf5125ae1d19','delta:../lake','main.sales.orders',1.79820655037002897266e+09,'5d6961d2bd570dd0177ef5b839f69250da05af11ab184d2562e9e0a143d75bb2','d07675e6f208',0,'{"id": "cf5125ae1d19", "table": "main.sales.orders", "context": "run", "verdict": "block", "summary": "40 rows added (900 \u2192 940 rows). 40 new duplicate keys on order_id. 100% of affected rows are region = APAC. The total of amount rose by 4.18%. It feeds main.sales.revenue.", "at": "2026-12-25T13:49:10.370029Z", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 2, "digest": null}, "diff": {"method": "keyed", "base": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "candidate": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 2, "digest": null}, "rows": {"base": 900, "candidate": 940, "added": 40, "removed": 0, "changed": 0, "unchanged": 900}, "moved": true, "sample_pct": null, "keys": {"columns": ["order_id"], "duplicate": {"base": 0, "candidate": 40, "new": 40}, "null": {"base": 0, "candidate": 0}, "examples": [{"order_id": "0"}, {"order_id": "4"}, {"order_id": "8"}, {"order_id": "12"}, {"order_id": "16"}], "segments": [{"column": "region", "value": "APAC", "affected": 80, "share_pct": 100.0, "table_share_pct": 25.0}]}, "duplicate_rows": null, "columns": {"order_id": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "region": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": null}, "amount": {"changed": 0, "nulls": {"base": 0, "candidate": 0}, "sum": {"base": "22500.00", "candidate": "23440.00"}}}, "schema": [], "segments": [{"column": "region", "value": "APAC", "affected": 40, "share_pct": 100.0, "table_share_pct": 25.0}], "partitions": [], "partition_count": 0, "samples": [{"kind": "added", "key": {"order_id": "0"}, "before": null, "after": {"region": "APAC", "amount": "0.50"}}, {"kind": "added", "key": {"order_id": "4"}, "before": null, "after": {"region": "APAC", "amount": "4.50"}}, {"kind": "added", "key": {"order_id": "8"}, "before": null, "after": {"region": "APAC", "amount": "8.50"}}, {"kind": "added", "key": {"order_id": "12"}, "before": null, "after": {"region": "APAC", "amount": "12.50"}}, {"kind": "added", "key": {"order_id": "16"}, "before": null, "after": {"region": "APAC", "amount": "16.50"}}], "not_compared": {}, "notes": []}, "rules": [{"name": "fan-out", "verdict": "block", "reason": "40 new duplicate keys", "subjects": ["keys"], "carried": false}], "not_evaluated": [], "diff_error": false, "error": null, "owner": null, "tags": {}, "downstream": [{"id": "main.sales.revenue", "name": "main.sales.revenue", "kind": "table", "depth": 1, "owner": null, "tags": {}, "url": null, "via": "main.sales.orders", "impact": "at_risk", "path": ["main.sales.orders", "main.sales.revenue"], "columns": {}}], "lineage_error": false, "lineage_note": null, "notify": [], "rollback": {"sql": "RESTORE TABLE `main`.`sales`.`orders` TO VERSION AS OF 1", "version": 1}, "writes": [{"version": 2, "operation": "WRITE", "upkeep": false, "at": "2026-12-25T13:49:09.797000Z", "user": null, "job": null, "assessment": null, "git_commit": null, "overwrite": false, "brings_rows": true, "restores": null}], "bad_since": null, "stale": [], "mode": "enforce", "approval": null, "commit": null, "staged": false, "production": null, "terms": null, "drift": null, "base_accepted": true, "preview": false, "reads": [], "notes": [], "cost": {"statements": 32, "seconds": 0.463}, "load": {"rows": 40, "history": 1, "findings": [], "volume": null, "event_time": null, "purged": 0, "removed_periods": null, "note": "The table''s history has 1 load of the 7 that learning needs, so the load was judged only for gross faults."}}','{"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "collation": "UTF8_BINARY"}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-940-de1020abc766dbec", "rows": 940, "key_columns": ["order_id"], "duplicate_keys": 40, "duplicate_rows": 40, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "23440.00"}}}');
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
INSERT INTO "sentry_baselines" VALUES(1,'delta:../lake','main.sales.orders',NULL,NULL,NULL,'{"snapshot": null, "profile": null, "ground": null, "assessment": null, "at": null, "drift": null}');
INSERT INTO "sentry_baselines" VALUES(2,'delta:../lake','main.sales.orders','00000000-0000-4000-8000-000000000001',0,'84ed94e41afa','{"snapshot": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 0, "digest": null}, "profile": {"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "collation": "UTF8_BINARY"}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-1000-7033b76f031af973", "rows": 1000, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "25000.00"}}}, "ground": "verdict", "assessment": "84ed94e41afa", "at": "2026-12-25T13:49:08.854751Z", "drift": null}');
INSERT INTO "sentry_baselines" VALUES(3,'delta:../lake','main.sales.orders','00000000-0000-4000-8000-000000000001',1,'d07675e6f208','{"snapshot": {"table": "main.sales.orders", "identity": "00000000-0000-4000-8000-000000000001", "version": 1, "digest": null}, "profile": {"schema": {"columns": [{"name": "order_id", "type": {"name": "bigint", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}, {"name": "region", "type": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": {"name": "string", "precision": null, "scale": null, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "collation": "UTF8_BINARY"}, "nullable": true, "default": null, "comment": null}, {"name": "amount", "type": {"name": "decimal", "precision": 10, "scale": 2, "element": null, "key": null, "value": null, "fields": [], "labels": [], "declared": null, "collation": null}, "nullable": true, "default": null, "comment": null}], "primary_key": [], "partition_by": [], "foreign_keys": [], "unique": [], "indexes": [], "checks": [], "dialect": "delta"}, "scope": {"keys": ["order_id"], "ignore": [], "where": null}, "digest": "2ef8e5ea638f26f6-900-c1d61e59286fdd0e", "rows": 900, "key_columns": ["order_id"], "duplicate_keys": 0, "duplicate_rows": 0, "null_keys": 0, "columns": {"order_id": {"nulls": 0, "sum": null}, "region": {"nulls": 0, "sum": null}, "amount": {"nulls": 0, "sum": "22500.00"}}}, "ground": "approval", "assessment": "d07675e6f208", "at": "2026-12-25T13:49:09.737849Z", "drift": null}');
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
CREATE TABLE sentry_findings (
	source TEXT NOT NULL, 
	heuristic TEXT NOT NULL, 
	status TEXT NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (source, heuristic)
);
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
	PRIMARY KEY (version_num)
);
INSERT INTO "sentry_ledger_version" VALUES('0005');
CREATE TABLE sentry_loads (
	table_name TEXT NOT NULL, 
	place TEXT NOT NULL, 
	awaits TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	terms TEXT NOT NULL, 
	base_digest TEXT, 
	body BLOB NOT NULL, 
	PRIMARY KEY (table_name, place, awaits, position)
);
INSERT INTO "sentry_loads" VALUES('main.sales.orders','delta:../lake','',1,1798206548.88655,'115f4eb497b37286',NULL,X'789C0DCABB0D80300C05C05D5E4D81898309DB98602A02523E0542EC4ECA93EE456929697EB0BE287A56ACE0484AA261F763B4B0AB8923A6D1F3E126E74DF00D2877CBD17A8E77BB2A0654CBA97413F9836DE3209B936999F1FDEBF41D43');
INSERT INTO "sentry_loads" VALUES('main.sales.orders','delta:../lake','',2,1.79820654975016283984e+09,'115f4eb497b37286','2ef8e5ea638f26f6-1000-7033b76f031af973',X'789C25CD610E83200C40E1BBF4372660818A97598A94C5644C036AB218EF3E971DE07DEF84B697C2F503E30955CA724882D168ADA0F16B8311EC64D81087E4F42421B1101A6BB4B3197B7442702938A4B67979DFA182C84D1E697E4AFBD5BDE4419CB0C721F73EFBEEA675471A3192CF1A0DE740080A785DEB7FBED55D146C524BBB01635CB6126DA088D40F1EAE2FEBB03497');
INSERT INTO "sentry_loads" VALUES('main.sales.orders','delta:../lake','cf5125ae1d19',0,1.798206550381387949e+09,'115f4eb497b37286','2ef8e5ea638f26f6-900-c1d61e59286fdd0e',X'789C8D53DB6ED43010FD15E467B7F25C3DDEB78A1FE01D21E4DD784BD4265B25D916A8FAEF4CB2052A211079487C66C667CE193BCF613E0F439DBE85DD73A85DD7BAB0E314C3D89ED6C8D46EFBD3B8AEC63AB4B0FB1988E1AE1FBD342CEDEBE2683A3DCD978D5D3F2FFD7858C20E62584E0F97E832D57E99579EF3C3439BDE1DEADCD6CC4B0C73FFBD6D0D2E9543ABBE4AD79AD009BAF6D8D7659390AED7EAC77A7F6E1BD1CD879BF71B8547EB703A8FCB1B99AF815F32C7F3B06FD35F84A2BC2AC5B7428F533DAC9DEBFDBF84C235FE29948B97EFFB71E3B9C28D98C34E6350DFC131C01622278AE192164FB895B54DBB1DDA78D1F07BFC17B7CF6F9DFE8F8C8D7179DAA49057CF776D397C09BB8F50C00851734A25A5885C0A9298B10097489CB840211156D6485A12005231C0C4917252044BC550B24313D50259D1802C8A96CCE08052328C5EA1D944409208459504055972612D2B1471E1CC9C89343A4F215030F422886AD93867CD08AA1CB31899A7CDD4FB47606160C8888C801CBD432626424229448ED112BB0BF768EC384B61CBC55F22EAB8A4425C6C651593E8244AEA236117BF616F2F89187D0C4011FDEB93C82896D17DA326534E42E80370E32B76BD9CCDA0B0E7BD52557C70DED03C9FFD01758DE843E74F7E1AF5DE8F32F0012AE45A3A498756BADA32B9AF247C742FD27258EF7D9BE6ED58FDAEECFDE7F9DCF5B76D5E77633B5A93565DC211F5A8577E9E5707E8149A14343D765D6A7EF397360D7E0B02801CB9EDB9E43D65CF87971FCB790C98');
CREATE TABLE sentry_notices (
	table_name TEXT NOT NULL, 
	place TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	outlet TEXT NOT NULL, 
	entity TEXT NOT NULL, 
	impact TEXT, 
	text TEXT NOT NULL, 
	due DOUBLE, 
	PRIMARY KEY (table_name, place, cause, outlet, entity)
);
CREATE TABLE sentry_scans (
	seq INTEGER NOT NULL, 
	source TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (seq)
);
CREATE INDEX sentry_assessments_by_baseline ON sentry_assessments (table_name, baseline, seq);
CREATE INDEX sentry_assessments_by_table ON sentry_assessments (table_name, place, seq);
CREATE INDEX sentry_baselines_by_table ON sentry_baselines (table_name, place, seq);
CREATE INDEX sentry_approvals_by_table ON sentry_approvals (table_name, place);
CREATE INDEX sentry_alerts_by_due ON sentry_alerts (due);
CREATE INDEX sentry_alerts_by_table ON sentry_alerts (table_name, channel, seq);
CREATE INDEX sentry_scans_by_source ON sentry_scans (source, seq);
CREATE INDEX sentry_notices_by_entity ON sentry_notices (outlet, entity);
COMMIT;
