//! Where a profile was made, and by which command.

use std::{env, ffi::OsStr};

use crate::{
    capture::Target,
    profile::{About, arguments::program_of},
};

pub fn about(target: &Target) -> About {
    let text = |word: &OsStr| word.to_string_lossy().into_owned();
    let launched = target.command.iter().flat_map(|command| &command.words);
    let mut about = About {
        command_line: Vec::from_iter(env::args_os().map(|word| text(&word))).join(" "),
        program: program_of(&Vec::from_iter(launched.map(|word| text(word)))),
        ..About::default()
    };
    if let Ok(names) = nix::sys::utsname::uname() {
        (about.host, about.kernel_release) = (text(names.nodename()), text(names.release()));
    }
    if !target.with_arguments {
        about.drop_arguments();
    }
    about
}
