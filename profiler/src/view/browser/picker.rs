//! Choosing an event, or a process or thread.

use std::{cmp::Reverse, collections::BTreeMap};

use ratatui::{prelude::*, widgets::Clear};

use super::{look, scroll::Scroll};
use crate::{
    profile::{
        EventId, Labels, Profile,
        analysis::{Total, Weight},
    },
    view::text::facts,
};

/// Some of the threads. A field that is missing matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pid: Option<u32>,
    tid: Option<u32>,
    comm: Option<String>,
}

impl Scope {
    pub fn holds(&self, profile: &Profile, labels: &Labels) -> bool {
        self.pid.is_none_or(|pid| labels.pid == Some(pid))
            && self.tid.is_none_or(|tid| labels.tid == Some(tid))
            && (self.comm.as_deref()).is_none_or(|comm| comm == &*profile.texts[labels.comm])
    }

    pub fn name(&self) -> String {
        match (&self.comm, self.tid.or(self.pid)) {
            (Some(comm), Some(id)) => format!("{comm} (thread {id})"),
            (Some(comm), None) if comm.is_empty() => "no command".to_owned(),
            (Some(comm), None) => comm.clone(),
            (None, Some(pid)) => format!("process {pid}"),
            (None, None) => "all threads".to_owned(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Choice {
    Event(String),
    Scope(Scope),
}

pub struct Picker {
    title: &'static str,
    pub choices: Vec<(Choice, String)>,
    pub scroll: Scroll,
}

impl Picker {
    fn new(title: &'static str, choices: Vec<(Choice, String)>, current: &Choice) -> Self {
        let selected = choices.iter().position(|(choice, _)| choice == current);
        Self {
            title,
            choices,
            scroll: Scroll::at(selected.unwrap_or(0)),
        }
    }

    pub fn of_events(profile: &Profile, current: EventId) -> Self {
        let choices = profile.events.iter().map(|(id, event)| {
            let text = facts::headline(profile, event, &Total::of(profile, id));
            (Choice::Event(event.name.clone()), text)
        });
        let current = Choice::Event(profile.events[current].name.clone());
        Self::new("Event", choices.collect(), &current)
    }

    /// Processes, heaviest first, each with its threads if it has several.
    pub fn of_threads(profile: &Profile, event: EventId, current: &Scope) -> Self {
        let mut processes = BTreeMap::<_, BTreeMap<_, Weight>>::new();
        for sample in profile.samples.iter().filter(|s| s.event == event) {
            let labels = &profile.labels[sample.labels];
            let threads = processes.entry(labels.pid).or_default();
            *threads.entry((labels.tid, labels.comm)).or_default() += sample.into();
        }
        let total = Total::of(profile, event);
        let choice = |scope: Scope, weight, text: String| {
            (
                Choice::Scope(scope),
                format!("{:6.2}%  {text}", total.percent(weight)),
            )
        };
        let sum = |threads: &BTreeMap<_, Weight>| threads.values().copied().sum::<Weight>();
        let mut processes = Vec::from_iter(processes);
        processes.sort_by_cached_key(|(_, threads)| Reverse(sum(threads).value));
        let mut choices = vec![choice(
            Scope::default(),
            total.weight,
            Scope::default().name(),
        )];
        for (pid, threads) in processes {
            let grouped = pid.is_some() && threads.len() > 1;
            if grouped {
                let process = Scope {
                    pid,
                    ..Scope::default()
                };
                choices.push(choice(process.clone(), sum(&threads), process.name()));
            }
            let mut threads = Vec::from_iter(threads);
            threads.sort_by_key(|(_, weight)| Reverse(weight.value));
            for ((tid, comm), weight) in threads {
                let comm = Some(profile.texts[comm].to_string());
                let thread = Scope { pid, tid, comm };
                let text = format!("{}{}", if grouped { "  " } else { "" }, thread.name());
                choices.push(choice(thread, weight, text));
            }
        }
        Self::new(
            "Process or thread",
            choices,
            &Choice::Scope(current.clone()),
        )
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let widest = self
            .choices
            .iter()
            .map(|(_, text)| text.len())
            .max()
            .unwrap_or(0);
        let size = |cells: usize| Constraint::Max(cells.min(500) as u16);
        let area = area.centered(size(widest.max(36) + 4), size(self.choices.len() + 2));
        let frame = look::frame(self.title);
        let inner = frame.inner(area);
        Clear.render(area, buffer);
        frame.render(area, buffer);
        let window = self.scroll.window(self.choices.len(), inner.height);
        let text = |n: usize| look::fitted(&format!(" {}", self.choices[n].1), inner.width.into());
        look::draw_rows(
            window.map(|n| (n, text(n).into())),
            self.scroll.selected,
            inner,
            buffer,
        );
    }
}
