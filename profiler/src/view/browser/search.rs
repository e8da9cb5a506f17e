//! What the user is looking for.

use regex::{Regex, RegexBuilder};

use crate::profile::analysis::{Stacks, Symbol, Weight};

#[derive(Default)]
pub struct Search {
    pub text: String,
    pub typing: bool,
    /// The samples that have a match anywhere in their stack.
    pub matched: Weight,
    pattern: Option<Regex>,
}

impl Search {
    /// To be called when the text or the stacks have changed.
    pub fn update(&mut self, stacks: &Stacks) {
        let ignore_case = !self.text.chars().any(char::is_uppercase);
        let compile = |text: &str| {
            RegexBuilder::new(text)
                .case_insensitive(ignore_case)
                .build()
        };
        // Text that is no regular expression, such as `f(int`, is taken as it stands.
        let pattern = compile(&self.text).or_else(|_| compile(&regex::escape(&self.text)));
        self.pattern = pattern.ok().filter(|_| !self.text.is_empty());
        if self.is_active() {
            self.matched = stacks.weight_through(|symbol| self.finds(symbol));
        }
    }

    pub fn is_active(&self) -> bool {
        self.pattern.is_some()
    }

    /// An object must match from its start, or a few letters would find all of a program.
    pub fn finds(&self, symbol: &Symbol) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| {
            let in_object = pattern
                .find(&symbol.object)
                .is_some_and(|found| found.start() == 0);
            in_object || pattern.is_match(&symbol.name)
        })
    }
}
