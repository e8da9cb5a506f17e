//! The ways in which the page's pickers divide samples: by process, by thread and so on.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    profile::{LabelValue, LabelsId, Profile, label},
    terminal::printable,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Facet {
    key: &'static str,
    values: Vec<String>,
    /// The position in `values` for each set of labels, through all the profiles in turn.
    by_labels: Vec<usize>,
}

pub fn of(profiles: &[&Profile]) -> Vec<Facet> {
    let facet = |key, names: &dyn Fn(&Profile) -> Vec<String>| {
        let mut values = IndexSet::new();
        let by_labels = (profiles.iter().flat_map(|profile| names(profile)))
            .map(|name| values.insert_full(printable(&name).into_owned()).0)
            .collect();
        Facet {
            key,
            values: values.into_iter().collect(),
            by_labels,
        }
    };
    let mut facets: Vec<_> = [label::CONTAINER, label::UNIT, label::STATE, label::HOST]
        .map(|key| {
            facet(key, &|profile| {
                each(profile, |id| text_label(profile, id, key))
            })
        })
        .into();
    // Ids differ from run to run, so a comparison goes by names alone.
    let with_ids = profiles.len() == 1;
    facets.push(facet("process", &|profile| processes(profile, with_ids)));
    let threads = facet("thread", &|profile| {
        each(profile, |id| {
            let labels = &profile.labels[id];
            titled(&profile.texts[labels.comm], labels.tid.filter(|_| with_ids))
        })
    });
    if facets
        .last()
        .is_some_and(|processes| processes.by_labels != threads.by_labels)
    {
        facets.push(threads);
    }
    facets.retain(|facet| facet.values.iter().any(|value| !value.is_empty()));
    facets
}

fn each(profile: &Profile, name: impl Fn(LabelsId) -> String) -> Vec<String> {
    profile.labels.iter().map(|(id, _)| name(id)).collect()
}

fn text_label(profile: &Profile, labels: LabelsId, key: &str) -> String {
    match profile.label(labels, key) {
        Some(LabelValue::Text(text)) => profile.texts[text].to_string(),
        _ => String::new(),
    }
}

/// A process goes by its main thread's name or, if that was never sampled, by another thread's.
fn processes(profile: &Profile, with_ids: bool) -> Vec<String> {
    let process = |id| (text_label(profile, id, label::HOST), profile.labels[id].pid);
    let mut names = FxHashMap::default();
    for (id, labels) in profile.labels.iter() {
        let name = names.entry(process(id)).or_insert(labels.comm);
        if labels.pid == labels.tid {
            *name = labels.comm;
        }
    }
    each(profile, |id| {
        let labels = &profile.labels[id];
        let in_another_thread =
            labels.pid.is_some() && labels.tid.is_some() && labels.tid != labels.pid;
        let comm = if in_another_thread {
            names[&process(id)]
        } else {
            labels.comm
        };
        titled(&profile.texts[comm], labels.pid.filter(|_| with_ids))
    })
}

fn titled(name: &str, id: Option<u32>) -> String {
    id.map_or_else(|| name.to_owned(), |id| format!("{name} ({id})"))
}
