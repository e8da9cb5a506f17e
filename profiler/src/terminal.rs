//! Text on its way to a terminal.

mod queue;

use std::{
    borrow::Cow,
    sync::atomic::{AtomicBool, Ordering},
};

use console::{StyledObject, style};
pub use queue::{can_wait, never_wait};

static IS_SHARED: AtomicBool = AtomicBool::new(false);

/// From now on the last line may be a launched command's, so we erase nothing.
pub fn share_with_command() {
    IS_SHARED.store(true, Ordering::Relaxed);
}

/// Escapes what a terminal would obey instead of show: control characters and direction overrides.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.chars().any(obeyed) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if obeyed(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Writes a labelled line to stderr. Unlike `eprintln!`, it survives a closed pipe.
pub fn say(label: StyledObject<&str>, text: &str) {
    let erase_progress = if !IS_SHARED.load(Ordering::Relaxed) && console::Term::stderr().is_term()
    {
        "\r\x1b[K"
    } else {
        ""
    };
    queue::write(format!("{erase_progress}{} {text}\n", label.for_stderr()));
}

/// Tells the user something that they did not ask for but should know.
pub fn note(text: impl AsRef<str>) {
    say(style("note:").cyan().bold(), &printable(text.as_ref()));
}

/// Tells the user that a result is incomplete or doubtful.
pub fn warn(text: impl AsRef<str>) {
    say(style("warning:").yellow().bold(), &printable(text.as_ref()));
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `a, b and 7 more`. One name past `most` is shown, being no longer than its mention.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let names = Vec::from_iter(names);
    match names.split_at_checked(most) {
        Some((first, rest)) if rest.len() > 1 => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn escapes_stay_text_and_other_scripts_stay_as_they_are() {
        assert_eq!(
            printable("a\x1b[2J\n\u{202e}函数"),
            r"a\u{1b}[2J\n\u{202e}函数"
        );
    }
}
