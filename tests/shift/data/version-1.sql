BEGIN TRANSACTION;
CREATE TABLE handoff_shift_actions (
	desk TEXT NOT NULL,
	"key" TEXT NOT NULL,
	state TEXT NOT NULL,
	since DOUBLE NOT NULL,
	name TEXT NOT NULL,
	subject TEXT NOT NULL,
	arguments TEXT NOT NULL,
	call_digest TEXT NOT NULL,
	approved BOOLEAN NOT NULL,
	author TEXT NOT NULL,
	attempt TEXT,
	span TEXT,
	result TEXT,
	remark TEXT,
	decided_by TEXT,
	PRIMARY KEY (desk, "key")
);
INSERT INTO "handoff_shift_actions" VALUES('calendar','done','done',1.79817466618400216104e+09,'send','thursday','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'day','56fa8203c36549b89d49ba84c90c9243',NULL,'{"id": 81}',NULL,NULL);
INSERT INTO "handoff_shift_actions" VALUES('calendar','unknown','unknown',1.7981746661910028458e+09,'fail','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'day','8b25f9343a5f4bf48c0beb0e07c13037',NULL,NULL,'TimeoutError',NULL);
INSERT INTO "handoff_shift_actions" VALUES('calendar','failed','failed',1.79817466619800329203e+09,'fail','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'day','9b7e1be1b2b5434eb4377446a0e9f804',NULL,NULL,'TimeoutError',NULL);
INSERT INTO "handoff_shift_actions" VALUES('calendar','held','held',1.79817466620098066329e+09,'send','lunch','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'day',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "handoff_shift_actions" VALUES('calendar','draft','draft',1.7981746662210166454e+09,'send','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'night',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "handoff_shift_actions" VALUES('calendar','approved','approved',1.79817466623099446289e+09,'send','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',1,'night',NULL,NULL,NULL,NULL,'kim');
INSERT INTO "handoff_shift_actions" VALUES('calendar','rejected','rejected',1.79817466624101257328e+09,'send','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'night',NULL,NULL,NULL,'wrong guest','kim');
INSERT INTO "handoff_shift_actions" VALUES('calendar','running','running',1.79817466624398970605e+09,'<lambda>','','{"to": "ana"}','322ffec6dd2d434c7ab20ba1a8eeb031ae53913f4652af2e49fa35f465f4cfc9',0,'night','e7a35a14b0f3447a9c6c04033e6f5d15',NULL,NULL,NULL,NULL);
CREATE TABLE handoff_shift_desks (
	name TEXT NOT NULL,
	token BIGINT NOT NULL,
	shift_id TEXT NOT NULL,
	holder TEXT NOT NULL,
	expires DOUBLE NOT NULL,
	ending TEXT,
	probation_until DOUBLE NOT NULL,
	span TEXT,
	PRIMARY KEY (name)
);
INSERT INTO "handoff_shift_desks" VALUES('calendar',2,'1d39633d0d9c4857af9136a7a556023a','night',1.79817466724398970605e+09,NULL,1.79817826621099853511e+09,NULL);
CREATE TABLE handoff_shift_entries (
	id INTEGER NOT NULL,
	desk TEXT NOT NULL,
	kind TEXT NOT NULL,
	topic TEXT NOT NULL,
	subject TEXT NOT NULL,
	text TEXT NOT NULL,
	evidence TEXT NOT NULL,
	confidence DOUBLE,
	observed BIGINT,
	author TEXT NOT NULL,
	written DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "handoff_shift_entries" VALUES(1,'calendar','fact','thursday','thursday','14:00 is booked','event 81',NULL,NULL,'day',1.7981746661459817886e+09);
INSERT INTO "handoff_shift_entries" VALUES(2,'calendar','commitment','budget','budget','send the figures by Friday','',NULL,NULL,'day',1.79817466615298247336e+09);
INSERT INTO "handoff_shift_entries" VALUES(3,'calendar','preference','','','no mornings','',0.9,12,'day',1.79817466615700578694e+09);
CREATE TABLE handoff_shift_quarantines (
	desk TEXT NOT NULL,
	topic TEXT NOT NULL,
	subject TEXT NOT NULL,
	reason TEXT NOT NULL,
	author TEXT NOT NULL,
	since DOUBLE NOT NULL,
	answer TEXT,
	decided_by TEXT,
	PRIMARY KEY (desk, topic)
);
INSERT INTO "handoff_shift_quarantines" VALUES('calendar','lunch','lunch','the note on it is unclear','day',1.79817466615998291972e+09,NULL,NULL);
INSERT INTO "handoff_shift_quarantines" VALUES('calendar','dinner','dinner','which Sam?','day',1.79817466616601800925e+09,'Sam Lee','kim');
CREATE TABLE handoff_shift_schema (
	version INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "handoff_shift_schema" VALUES(1);
CREATE INDEX handoff_shift_entries_topic ON handoff_shift_entries (desk, topic);
CREATE INDEX handoff_shift_actions_state ON handoff_shift_actions (desk, state, since);
COMMIT;
