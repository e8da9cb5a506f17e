//! The browser and `top`, in a real terminal.

use super::with_shares;
use crate::support::{
    CommandExt, Outcome, PROFILER, Ran, Sandbox, Test, harness::Skip, need, tests, wait_until,
};

pub fn tests() -> Vec<Test> {
    tests![
        the_browser_reads_stdin_and_gives_the_terminal_back,
        enter_annotates_the_selected_function,
        top_shows_a_running_process_and_pauses,
        top_prints_tables_when_there_is_no_terminal,
    ]
}

/// A tmux server of the test's own.
struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    /// Runs a shell line in which `$P` is the profiler, and then shows its status.
    fn run(sandbox: &'a Sandbox, line: &str) -> Result<Self, Skip> {
        need::tools(&["tmux"])?;
        let terminal = Self(sandbox);
        let script = format!("P='{PROFILER}'; {line}; echo ended with $?; read answer");
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "40",
            "sh",
            "-c",
            &script,
        ]);
        Ok(terminal)
    }

    fn tmux(&self, words: &[&str]) -> Ran {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S", "tmux"])
            .args(words)
            .succeeds()
    }

    /// Presses `keys`, in tmux's spelling, and gives the screen once it holds `phrase`.
    #[track_caller]
    fn press(&self, keys: &str, phrase: &str) -> String {
        keys.split_whitespace()
            .for_each(|key| drop(self.tmux(&["send-keys", key])));
        let mut screen = String::new();
        wait_until(phrase, || {
            screen = self.tmux(&["capture-pane", "-p"]).stdout;
            let found = screen.contains(phrase);
            assert!(
                found || !screen.contains("ended with"),
                "no {phrase:?} in:\n{screen}"
            );
            found
        });
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self
            .0
            .command("tmux")
            .args(["-S", "tmux", "kill-server"])
            .output();
    }
}

fn the_browser_reads_stdin_and_gives_the_terminal_back() -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("in", "main;parse;copy 500\nmain;render 200\n");
    let terminal = Terminal::run(&sandbox, "$P report - < in && stty -a")?;
    terminal.press("", "[.] copy");
    terminal.press("?", "switch between callers and callees");
    terminal.press("q Tab", "▏render");
    let screen = terminal.press("q", "ended with 0");
    assert!(
        screen.contains(" icanon") && !screen.contains("render"),
        "{screen}"
    );
    Ok(())
}

fn enter_annotates_the_selected_function() -> Outcome {
    let sandbox = with_shares()?;
    sandbox.record("-e cpu-clock -e page-faults -- ./shares 100 20");
    let terminal = Terminal::run(&sandbox, "$P report")?;
    terminal.press("", "[.] hot");
    terminal.press("Enter", "/* the hot line */");
    terminal.press("a", "<clock_gettime@plt>");
    terminal.press("q t Down Enter", "only ");
    terminal.press("e", "page-faults");
    terminal.press("Down Enter", "e event");
    let screen = terminal.press("", "page-faults");
    assert!(!screen.contains("cpu-clock"), "{screen}");
    Ok(())
}

fn top_shows_a_running_process_and_pauses() -> Outcome {
    let sandbox = with_shares()?;
    let mut workload = sandbox.command("./shares").args(["120000", "0"]).start();
    workload.await_phrase("ready");
    let terminal = Terminal::run(&sandbox, &format!("$P top -d 200ms -p {}", workload.pid()))?;
    terminal.press("", "[.] hot");
    terminal.press("p", " paused");
    terminal.press("p d", "live, adding up");
    terminal.press("q", "ended with 0");
    Ok(())
}

fn top_prints_tables_when_there_is_no_terminal() -> Outcome {
    let sandbox = with_shares()?;
    let ran = sandbox
        .profiler("top -d 100ms -- ./shares 300 0")
        .succeeds();
    assert!(
        ran.stderr.contains("[.] hot") && !ran.stderr.contains('\u{1b}'),
        "{ran:?}"
    );
    Ok(())
}
