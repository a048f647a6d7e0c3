PRAGMA application_id = 1953067107;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE baselines (  -- `tipc history accept`: a job's metrics are compared with runs from `started` on
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, PRIMARY KEY (job, started)) WITHOUT ROWID;
CREATE TABLE blocked (
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
CREATE TABLE environments (digest TEXT PRIMARY KEY, facts TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "environments" VALUES('48a219bebbb0739d090dd9a5','{"Python": "3.11.2#e984d1261d11142c69f63ed6", "pygobject": "3.42.2#900cf95003c91ccb7e9f9399", "pyjwt": "2.6.0#71120ffead33b9a7de6184d6"}');
INSERT INTO "environments" VALUES('94872697dccdef9fcba2080c','{"machine": "node1", "executor": "local#ae036790e905a01298e5df93", "$CUDA_DEVICE_ORDER": "7915a10bbe81dfed0c7e8d44", "$PYTHONUNBUFFERED": "b80496b96d712a53007db7ac"}');
INSERT INTO "environments" VALUES('f4de33468701eb185b305e9b','{"interpreter python3": "48a219bebbb0739d090dd9a5"}');
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, mode TEXT NOT NULL, name BLOB NOT NULL, file BLOB NOT NULL,
    launched REAL NOT NULL DEFAULT 0,  -- when its command last started
    broke_off INTEGER NOT NULL DEFAULT 0,  -- it has not passed since then
    moment REAL NOT NULL DEFAULT 0,  -- when it got its latest result, or lost it by starting again
    run INTEGER REFERENCES runs, line TEXT,  -- the run and the journal line of that result
    UNIQUE (mode, name));
INSERT INTO "jobs" VALUES(1,'',X'686973746F72793A746573743A73636F72653D32',X'686973746F7279',1.79858742341028952603e+09,0,1.79858742343180465694e+09,2,'{"event": "finished", "id": "history:test:score=2", "source": "history.toml", "step": "test", "command": "echo score=2", "cwd": ".", "status": "passed", "exit_code": 0, "attempts": 1, "seconds": 0.0022, "metrics": {"score": 2.0}, "better": {"score": "higher"}, "log": "logs/history_test_score=2-86094fbfed.log", "reason": "", "blocked_by": null, "tail": "score=2", "allow_failure": false, "position": 0, "started": 1798587423.4296048, "gpus": [], "node": "node1", "rerun": null, "created": "", "warnings": [], "peak_memory": 10186752, "peak_gpu_memory": null, "reused": false, "resolutions": {"score": 1.0}, "key": {"job": "69f556a4d8176cf0bbfcb9eb", "files": "69ce7fe74c836ac71b1cdfe4", "environment": "94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5"}, "flaky": false, "follows": [], "params": {"score": 2}}');
INSERT INTO "jobs" VALUES(2,'',X'686973746F72793A746573743A73636F72653D30',X'686973746F7279',1.79858742346388292311e+09,1,1.79858742346677184104e+09,2,'{"event": "finished", "id": "history:test:score=0", "source": "history.toml", "step": "test", "command": "echo score=0", "cwd": ".", "status": "failed", "exit_code": 0, "attempts": 1, "seconds": 0.002, "metrics": {"score": 0.0}, "better": {"score": "higher"}, "log": "logs/history_test_score=0-948e9a4b2b.log", "reason": "score is 0, below the minimum 1", "blocked_by": null, "tail": "score=0", "allow_failure": false, "position": 1, "started": 1798587423.4647717, "gpus": [], "node": "node1", "rerun": "tipc run history.toml --only history:test:score=0", "created": "", "warnings": [], "peak_memory": 10186752, "peak_gpu_memory": null, "reused": false, "key": {"job": "94b79598fbefe63c7c1f6770", "files": "69ce7fe74c836ac71b1cdfe4", "environment": "94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5"}, "flaky": false, "follows": [], "params": {"score": 0}}');
CREATE TABLE results (  -- of jobs that really ran, and passed, failed or timed out
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL, seconds REAL NOT NULL, flaky INTEGER NOT NULL, fingerprint TEXT NOT NULL, metrics TEXT,
    units TEXT, environment TEXT NOT NULL, resolutions TEXT,
    failed_tests TEXT,  -- NULL for a pass, and where an earlier release did not keep them
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
INSERT INTO "results" VALUES(1,1.7985874229892680645e+09,1,'passed',0.002,0,'69f556a4d8176cf0bbfcb9eb','{"score": 2.0}',NULL,'94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5','{"score": 1.0}',NULL);
INSERT INTO "results" VALUES(1,1.79858742336720490453e+09,2,'passed',0.0022,0,'69f556a4d8176cf0bbfcb9eb','{"score": 2.0}',NULL,'94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5','{"score": 1.0}',NULL);
INSERT INTO "results" VALUES(2,1.7985874229892680645e+09,1,'failed',0.0027,0,'94b79598fbefe63c7c1f6770','{"score": 0.0}',NULL,'94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5',NULL,'[]');
INSERT INTO "results" VALUES(2,1.79858742336720490453e+09,2,'failed',0.002,0,'94b79598fbefe63c7c1f6770','{"score": 0.0}',NULL,'94872697dccdef9fcba2080c f4de33468701eb185b305e9b 48a219bebbb0739d090dd9a5',NULL,'[]');
CREATE TABLE runs (  -- one for each time that tipc was started, so a resumed folder has several
    id INTEGER PRIMARY KEY, started REAL NOT NULL, host TEXT NOT NULL,
    journal REAL NOT NULL,  -- when the first run in its folder started, which tells the folder wherever it is moved
    folder BLOB NOT NULL, mode TEXT NOT NULL, git_commit TEXT NOT NULL, dirty INTEGER NOT NULL,
    settings TEXT NOT NULL,  -- the options that --failed takes again
    branch TEXT NOT NULL,
    UNIQUE (started, host));
INSERT INTO "runs" VALUES(1,1.7985874229892680645e+09,'node1',1.7985874229892680645e+09,X'2F646174612F70726F6A6563742F6E6967687431','','',0,'{}','');
INSERT INTO "runs" VALUES(2,1.79858742336720490453e+09,'node1',1.79858742336720490453e+09,X'2F646174612F70726F6A6563742F6E6967687432','','',0,'{}','');
CREATE TABLE unpassed (  -- the jobs whose latest result is no pass: they failed, were blocked or were cut off
    job INTEGER PRIMARY KEY REFERENCES jobs, moment REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL);
INSERT INTO "unpassed" VALUES(2,1.79858742346677184104e+09,2,'failed');
CREATE INDEX jobs_of_file ON jobs (mode, file);
COMMIT;
