-- Version 1. Rows with equal keys are one row, so an insert can be repeated. Query with FINAL.
CREATE TABLE IF NOT EXISTS intervals (
    day Date,
    middle_ns UInt64,
    host String,
    run UInt64,
    sequence UInt64,
    start_ns UInt64,
    end_ns UInt64,
    kernel_release String,
    cpu_time_ns UInt64,
    idle_ns UInt64,
    loss_causes Array(String),
    loss_counts Array(UInt64),
    notes Array(String)
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY (middle_ns, host, run, sequence);

CREATE TABLE IF NOT EXISTS samples (
    day Date,
    middle_ns UInt64,
    host String,
    run UInt64,
    sequence UInt64,
    start_ns UInt64,
    end_ns UInt64,
    ordinal UInt32,
    event String,
    event_rank UInt16,
    unit String,
    rate String,
    stack UInt64,
    comm String,
    pid Int64,
    tid Int64,
    label_keys Array(String),
    label_values Array(String),
    label_is_number Array(UInt8),
    time_ns UInt64,
    samples UInt64,
    value Int64
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY (host, middle_ns, run, sequence, ordinal);

CREATE TABLE IF NOT EXISTS stacks (
    day Date,
    id UInt64,
    frames Array(UInt64)
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id;

CREATE TABLE IF NOT EXISTS frames (
    day Date,
    id UInt64,
    kind Int8,
    path String,
    build_id String,
    file_offset UInt64,
    functions Array(String),
    files Array(String),
    lines Array(UInt32),
    named Array(UInt8)
) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id;

CREATE TABLE IF NOT EXISTS version (
    version UInt32
) ENGINE = ReplacingMergeTree ORDER BY version
