//! Options for a command that we launch. They go through the environment, so that they also reach
//! a runtime behind a script or a build tool.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use super::{engines, engines_in};
use crate::profile::Profile;

/// Adds them to the command's environment. The user's own options come last, and so win.
pub fn add_hints(environment: &mut BTreeMap<OsString, OsString>) {
    for engine in engines() {
        let mut options = OsString::from(engine.options);
        if let Some(own) = environment.get(OsStr::new(engine.variable)) {
            options.push(" ");
            options.push(own);
        }
        environment.insert(engine.variable.into(), options);
    }
}

/// Says which of those settings took effect in `profile`.
pub fn hint_notes(profile: &Profile) -> Vec<String> {
    let notes = engines_in(profile).map(|engine| {
        format!(
            "{} ran with \"{}\" added to {}; --no-runtime-hints leaves that out",
            engine.name, engine.options, engine.variable
        )
    });
    notes.collect()
}
