//! A store in a directory.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{Account, Sink, account::Trouble};
use crate::{
    profile::Profile,
    store::{Limits, Reading, sqlite::Writer},
};

pub struct Local {
    account: Account,
    directory: PathBuf,
    owner: u32,
    limits: Limits,
    /// `None` from when its files are found gone until there are new ones.
    writer: Option<Writer>,
    tidying: Trouble,
}

impl Local {
    pub fn open(directory: &Path, limits: Limits) -> Result<Self> {
        let writer = Writer::open(directory, limits, Reading::now())
            .with_context(|| format!("cannot keep a store in {}", directory.display()))?;
        let account = Account::new("store", "write to the store");
        Ok(Self {
            tidying: account.trouble("merge and trim the store"),
            account,
            directory: directory.into(),
            owner: fs::symlink_metadata(directory)?.uid(),
            limits: writer.limits(),
            writer: Some(writer),
        })
    }

    fn open_again(&self) -> Result<Writer> {
        // In a place such as /tmp, anyone can take a name that has become free.
        let owner = fs::symlink_metadata(&self.directory).map(|found| found.uid());
        let is_ours = |owner| [self.owner, 0, nix::unistd::geteuid().as_raw()].contains(&owner);
        let invoker = crate::invoker::Invoker::behind_sudo().map(|user| user.uid.as_raw());
        ensure!(
            owner
                .ok()
                .is_none_or(|owner| is_ours(owner) || Some(owner) == invoker),
            "{} now belongs to another user",
            self.directory.display()
        );
        Writer::open(&self.directory, self.limits, Reading::now())
    }
}

impl Sink for Local {
    fn account(&self) -> &Account {
        &self.account
    }

    fn deliver(&mut self, interval: &mut Profile) -> Result<()> {
        let mut writer = self.writer.take().map_or_else(|| self.open_again(), Ok)?;
        if !writer.is_in_place() {
            bail!("its files were deleted, moved or replaced, so it will be opened anew");
        }
        let appended = writer.append(interval);
        self.tidying.report(&writer.tidy(Reading::now()));
        self.writer = Some(writer);
        appended
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        sink::sample_count,
        store::{Query, Store, tests::small_interval},
    };

    #[test]
    fn a_store_that_goes_away_fails_once_and_is_made_again() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("store");
        let mut local = Local::open(&directory, Limits::default()).unwrap();
        let mut deliver = || {
            let mut interval = small_interval(0);
            interval.about.start_ns = crate::store::time::now_ns();
            local.deliver(&mut interval).is_ok()
        };
        assert!(deliver());
        for (script, intervals) in [
            ("rm -r store", 1),
            ("mv store old", 1),
            ("rm store/history.sqlite", 1),
            ("rm store/history.sqlite-wal store/history.sqlite-shm", 2),
        ] {
            let mut shell = std::process::Command::new("sh");
            assert!(
                shell
                    .args(["-c", script])
                    .current_dir(&parent)
                    .status()
                    .unwrap()
                    .success()
            );
            assert_eq!([deliver(), deliver()], [false, true], "{script}");
            let stored = Store::open(&directory).unwrap().profile(&Query::default());
            assert_eq!(sample_count(&stored.unwrap()), intervals * 190, "{script}");
        }
    }
}
