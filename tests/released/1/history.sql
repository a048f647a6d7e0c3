PRAGMA application_id = 1953067107;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE baselines (  -- `tipc history accept`: a job's metrics are compared with runs from `started` on
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, PRIMARY KEY (job, started)) WITHOUT ROWID;
INSERT INTO "baselines" VALUES(1,1.79827338493499135976e+09);
CREATE TABLE files (  -- so that an input need not be read again while its size, times and inode are the same
    path BLOB PRIMARY KEY, signature TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID
;
INSERT INTO "files" VALUES(X'686973746F72792E746F6D6C','138 1798273381880065466 1798273381880065466 2150858','dc69c2166e35fdb1bb8ed751');
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, mode TEXT NOT NULL, name BLOB NOT NULL, file BLOB NOT NULL,
    launched REAL NOT NULL DEFAULT 0,  -- when its command last started
    broke_off INTEGER NOT NULL DEFAULT 0,  -- it has not passed since then
    moment REAL NOT NULL DEFAULT 0,  -- when it got its latest result, or lost it by starting again
    run INTEGER REFERENCES runs, line TEXT,  -- the run and the journal line of that result
    UNIQUE (mode, name));
INSERT INTO "jobs" VALUES(1,'',X'686973746F72793A746573743A73636F72653D32',X'686973746F7279',1.79827338494212818145e+09,0,1.79827338502144217489e+09,2,'{"event": "finished", "id": "history:test:score=2", "source": "history.toml", "step": "test", "command": "echo score=2", "cwd": ".", "status": "passed", "exit_code": 0, "attempts": 1, "seconds": 0.0087, "metrics": {"score": 2.0}, "better": {"score": "higher"}, "log": "logs/history_test_score=2-86094fbfed.log", "tail": "score=2", "started": 1798273385.0127423, "node": "node1", "fingerprint": "e2c776a7de718c9521be961d", "peak_memory": 10133504, "peak_gpu_memory": null, "inputs": {"history.toml": "dc69c2166e35fdb1bb8ed751"}, "follows": [], "params": {"score": 2}}');
INSERT INTO "jobs" VALUES(2,'',X'686973746F72793A746573743A73636F72653D30',X'686973746F7279',1.7982733851534280777e+09,1,1.79827338516779446598e+09,2,'{"event": "finished", "id": "history:test:score=0", "source": "history.toml", "step": "test", "command": "echo score=0", "cwd": ".", "status": "failed", "exit_code": 0, "attempts": 1, "seconds": 0.0077, "metrics": {"score": 0.0}, "better": {"score": "higher"}, "log": "logs/history_test_score=0-948e9a4b2b.log", "reason": "score is 0, below the minimum 1", "tail": "score=0", "position": 1, "started": 1798273385.1600945, "node": "node1", "rerun": "tipc run history.toml --only history:test:score=0", "fingerprint": "f5872597f8c3818f7020c153", "peak_memory": 10133504, "peak_gpu_memory": null, "inputs": {"history.toml": "dc69c2166e35fdb1bb8ed751"}, "follows": [], "params": {"score": 0}}');
CREATE TABLE results (  -- of jobs that really ran, and passed, failed or timed out
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL, seconds REAL NOT NULL, flaky INTEGER NOT NULL, fingerprint TEXT NOT NULL, metrics TEXT,
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
INSERT INTO "results" VALUES(1,1.79827338316330862045e+09,1,'passed',0.0212,0,'e2c776a7de718c9521be961d','{"score": 2.0}');
INSERT INTO "results" VALUES(1,1.79827338493499135976e+09,2,'passed',0.0087,0,'e2c776a7de718c9521be961d','{"score": 2.0}');
INSERT INTO "results" VALUES(2,1.79827338316330862045e+09,1,'failed',0.0126,0,'f5872597f8c3818f7020c153','{"score": 0.0}');
INSERT INTO "results" VALUES(2,1.79827338493499135976e+09,2,'failed',0.0077,0,'f5872597f8c3818f7020c153','{"score": 0.0}');
CREATE TABLE runs (  -- one for each time that tipc was started, so a resumed folder has several
    id INTEGER PRIMARY KEY, started REAL NOT NULL, host TEXT NOT NULL,
    journal REAL NOT NULL,  -- when the first run in its folder started, which tells the folder wherever it is moved
    folder BLOB NOT NULL, mode TEXT NOT NULL, git_commit TEXT NOT NULL, dirty INTEGER NOT NULL,
    UNIQUE (started, host));
INSERT INTO "runs" VALUES(1,1.79827338316330862045e+09,'node1',1.79827338316330862045e+09,X'2F646174612F70726F6A6563742F6E6967687431','','',0);
INSERT INTO "runs" VALUES(2,1.79827338493499135976e+09,'node1',1.79827338493499135976e+09,X'2F646174612F70726F6A6563742F6E6967687432','','',0);
CREATE INDEX jobs_of_file ON jobs (mode, file);
COMMIT;
