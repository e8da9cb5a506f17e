//! The servers that `DEBUGINFOD_URLS` names, and which of them are worth asking now.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::limit;
use crate::{error::causes, terminal::note};

/// After a first failure. It doubles with each further one.
const SHORTEST_REST: Duration = Duration::from_secs(15);
const LONGEST_REST: Duration = Duration::from_secs(3600);
/// A failure that came sooner is tried again at once.
const QUICK: Duration = Duration::from_secs(1);

pub struct Server {
    /// Up to and including `/buildid`.
    url: String,
    rest: Option<Rest>,
    last_rest: Duration,
    is_announced: bool,
}

/// Why a server is not asked.
#[derive(Clone)]
pub struct Rest {
    pub note: String,
    /// `None` is for ever.
    pub until: Option<Instant>,
}

/// A word such as `ima:enforcing` applies to the URLs after it.
pub fn parse(list: &str) -> Vec<Server> {
    let (mut servers, mut policy) = (Vec::new(), "ima:ignore");
    for word in list.split_whitespace() {
        if word.starts_with("ima:") {
            policy = word;
            continue;
        }
        let scheme = if word.contains("://") { "" } else { "http://" };
        let prefix = word.trim_end_matches('/').trim_end_matches("/buildid");
        let mut server = Server {
            url: format!("{scheme}{prefix}/buildid"),
            rest: None,
            last_rest: Duration::ZERO,
            is_announced: false,
        };
        server.rest = (policy != "ima:ignore").then(|| Rest {
            note: format!(
                "the debuginfod server {} is not asked: {policy} calls for a check of signatures, \
                 which the profiler cannot do; fetch with debuginfod-find, whose cache is read",
                server.name()
            ),
            until: None,
        });
        servers.push(server);
    }
    servers
}

impl Server {
    /// A URL can hold a password, and notes are saved with the profile.
    fn name(&self) -> &str {
        let after_password = self.url.rsplit('@').next().unwrap_or_default();
        after_password.trim_end_matches("/buildid")
    }

    pub fn ask<T>(&mut self, mut request: impl FnMut(&str) -> Result<T>) -> Result<T, Rest> {
        let began = Instant::now();
        if let Some(rest) = &self.rest
            && rest.until.is_none_or(|until| began < until)
        {
            return Err(rest.clone());
        }
        if !std::mem::replace(&mut self.is_announced, true) {
            let name = self.name();
            note(format!(
                "sending build ids to the debuginfod server {name}, as DEBUGINFOD_URLS asks"
            ));
        }
        let mut answer = request(&self.url);
        for _ in 0..limit("DEBUGINFOD_RETRY_LIMIT", 2).unwrap_or(0) {
            if answer
                .as_ref()
                .is_err_and(|error| error.is::<ureq::Error>())
                && began.elapsed() < QUICK
            {
                answer = request(&self.url);
            }
        }
        let error = match answer {
            Ok(answer) => {
                self.last_rest = Duration::ZERO;
                return Ok(answer);
            }
            Err(error) => error,
        };
        // So a server that times out takes a tenth of the naming thread's time at most.
        let length = (self.last_rest * 2).max(began.elapsed() * 10);
        self.last_rest = length.clamp(SHORTEST_REST, LONGEST_REST);
        let rest = Rest {
            note: format!(
                "the debuginfod server {} failed: {}",
                self.name(),
                causes(&error)
            ),
            until: Some(Instant::now() + self.last_rest),
        };
        Err(self.rest.insert(rest).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_holds_until_the_next_and_no_password_is_shown() {
        let list =
            "a:8002/ ima:enforcing https://me:secret@b https://c ima:ignore file:///d/buildid";
        let servers = parse(list);
        let seen = servers
            .iter()
            .map(|it| (it.url.as_str(), it.rest.is_none()));
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("http://a:8002/buildid", true),
                ("https://me:secret@b/buildid", false),
                ("https://c/buildid", false),
                ("file:///d/buildid", true)
            ]
        );
        assert!(!servers[1].rest.as_ref().unwrap().note.contains("secret"));
    }

    #[test]
    fn a_server_that_failed_rests_and_is_then_asked_again() {
        let server = &mut parse("a")[0];
        assert!(server.ask::<()>(|_| anyhow::bail!("down")).is_err());
        assert!(server.ask::<()>(|_| unreachable!()).is_err());
        server.rest.as_mut().unwrap().until = Some(Instant::now());
        assert!(server.ask(|_| Ok(())).is_ok());
    }
}
