//! Options for a command that we launch. They go through the environment, so that they also reach
//! a runtime behind a script or a build tool.

use std::{env, ffi::OsString};

use super::{engines, engines_in};
use crate::profile::Profile;

/// The variables to set. The user's own options come last, and so win.
pub fn launch_environment() -> Vec<(&'static str, OsString)> {
    let settings = engines().map(|engine| {
        let mut options = OsString::from(engine.options);
        if let Some(own) = env::var_os(engine.variable) {
            options.push(" ");
            options.push(own);
        }
        (engine.variable, options)
    });
    settings.collect()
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
