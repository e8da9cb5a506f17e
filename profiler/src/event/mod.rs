//! Events by name: what `-e` accepts and what this machine has.
