//! The user who ran us, perhaps through sudo, and their environment.

use std::{
    collections::BTreeMap,
    env,
    ffi::{CString, OsString},
};

use nix::unistd::{Gid, Uid, User, getgrouplist, getppid};
use procfs::process::Process;

/// What sudo sets for root, whatever the user had.
const RESET_BY_SUDO: [&str; 6] = ["HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "USER"];

/// As we were given it. If our file has capabilities, the C library has since dropped variables
/// such as `LD_LIBRARY_PATH` and `TMPDIR`, which a command still needs.
pub fn own_environment() -> BTreeMap<OsString, OsString> {
    let given = Process::myself().and_then(|us| us.environ());
    given.into_iter().flatten().chain(env::vars_os()).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
}

impl Invoker {
    /// The ordinary user behind this process, if it is root through sudo.
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok();
        let invoker = Self {
            uid: id("SUDO_UID")?.into(),
            gid: id("SUDO_GID")?.into(),
        };
        (Uid::effective().is_root() && !invoker.uid.is_root()).then_some(invoker)
    }

    fn account(&self) -> Option<User> {
        User::from_uid(self.uid).ok().flatten()
    }

    pub fn groups(&self) -> Vec<Gid> {
        let name = self
            .account()
            .and_then(|account| CString::new(account.name).ok());
        name.and_then(|name| getgrouplist(&name, self.gid).ok())
            .unwrap_or(vec![self.gid])
    }

    /// The environment that the user had before sudo cleaned it, and whatever they gave sudo to set.
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let mut environment: BTreeMap<_, _> = env::vars_os().collect();
        // A program that sees these takes itself to be root on somebody's behalf.
        environment.retain(|name, _| !name.as_encoded_bytes().starts_with(b"SUDO_"));
        if let Some(User { name, dir, .. }) = self.account() {
            let own = [
                ("HOME", dir.into()),
                ("USER", name.clone().into()),
                ("LOGNAME", name.into()),
            ];
            environment.extend(own.map(|(key, value): (_, OsString)| (key.into(), value)));
        }
        // Only our direct parent: after `sudo -s`, the shell's environment is the one in use.
        let sudo = Process::new(getppid().as_raw()).ok().filter(|parent| {
            parent
                .exe()
                .is_ok_and(|program| program.file_name().is_some_and(|name| name == "sudo"))
        });
        for (key, value) in sudo
            .and_then(|sudo| sudo.environ().ok())
            .unwrap_or_default()
        {
            if RESET_BY_SUDO.iter().any(|&reset| key == reset) || !environment.contains_key(&key) {
                environment.insert(key, value);
            }
        }
        environment
    }
}
