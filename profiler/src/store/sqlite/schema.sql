-- Version 1. The blobs are described in docs/store-format.md.
CREATE TABLE windows (
    id          INTEGER PRIMARY KEY,
    start_ns    INTEGER NOT NULL,
    end_ns      INTEGER NOT NULL,
    recorded_ns INTEGER NOT NULL,
    tier        INTEGER NOT NULL,
    host        TEXT NOT NULL,
    about       TEXT NOT NULL
);
CREATE INDEX windows_by_end ON windows (end_ns);
CREATE INDEX windows_by_tier ON windows (tier, end_ns);

CREATE TABLE events (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    rate TEXT NOT NULL,
    UNIQUE (name, unit, rate)
);

CREATE TABLE samples (
    window_id INTEGER NOT NULL,
    event_id  INTEGER NOT NULL,
    body      BLOB NOT NULL,
    UNIQUE (window_id, event_id)
);

CREATE TABLE stacks (id INTEGER PRIMARY KEY, digest INTEGER NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE frames (id INTEGER PRIMARY KEY, digest INTEGER NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE labels (id INTEGER PRIMARY KEY, digest INTEGER NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE texts  (id INTEGER PRIMARY KEY, digest INTEGER NOT NULL UNIQUE, body BLOB NOT NULL);
