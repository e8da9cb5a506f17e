//! An annotated function, ready for the terminal or the browser.

use std::{
    fs,
    ops::Range,
    time::{Duration, UNIX_EPOCH},
};

use super::files::SourceFile;
use crate::profile::{
    About, Object,
    analysis::{Weight, hotspots::Spot},
};

pub struct Listing {
    pub title: String,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
}

/// Its texts are safe to print.
pub struct Row {
    pub kind: Kind,
    /// A line number or an address.
    pub position: String,
    pub text: String,
    pub own: Weight,
    pub children: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The file or function that the next rows come from.
    Heading,
    Code,
    /// A gap, or a source line among instructions.
    Aside,
}

impl Listing {
    pub(super) fn new(title: String) -> Self {
        Self {
            title,
            warnings: Vec::new(),
            rows: Vec::new(),
        }
    }

    pub fn position_width(&self) -> usize {
        self.rows
            .iter()
            .map(|row| row.position.len())
            .max()
            .unwrap_or(0)
    }

    pub(super) fn add_code(&mut self, position: String, text: String, spot: Option<&Spot>) {
        let Spot { own, children, .. } = spot.copied().unwrap_or_default();
        self.rows.push(Row {
            kind: Kind::Code,
            position,
            text,
            own,
            children,
        });
    }

    pub(super) fn add_text(&mut self, kind: Kind, text: String) {
        let (position, own, children) = Default::default();
        self.rows.push(Row {
            kind,
            position,
            text,
            own,
            children,
        });
    }

    pub(super) fn add_gap(&mut self) {
        self.add_text(Kind::Aside, "⋮".into());
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns if `file` may have been edited since `object` was built from it.
    pub(super) fn check_age(&mut self, file: &SourceFile, object: Option<&Object>, about: &About) {
        let built = object.and_then(|object| {
            fs::metadata(crate::process::spelling::on_disk(&object.path))
                .ok()?
                .modified()
                .ok()
        });
        // The program may have been rebuilt since, which hides an edit from the first test.
        let recorded =
            (about.start_ns > 0).then(|| UNIX_EPOCH + Duration::from_nanos(about.start_ns));
        let than = match (built, recorded) {
            (Some(_), _) if file.modified > built => "the binary",
            (_, Some(_)) if file.modified > recorded => "the recording",
            _ => return,
        };
        let path = file.path.display();
        self.warn(format!(
            "{path} is newer than {than}, so its lines may not match"
        ));
    }
}

/// The parts of `bounds` within `context` of one of the ascending `positions`. A gap too short to
/// be worth a mark is filled.
pub(super) fn stretches(
    positions: impl Iterator<Item = usize>,
    context: usize,
    bounds: Range<usize>,
) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for position in positions {
        // A position beyond the bounds still has samples to show.
        let start = position
            .saturating_sub(context)
            .max(bounds.start)
            .min(position);
        let start = if position >= bounds.end {
            position
        } else {
            start
        };
        let end = position
            .saturating_add(context)
            .min(bounds.end.saturating_sub(1))
            .max(position)
            + 1;
        match stretches.last_mut() {
            Some(last) if start <= last.end + 2 => last.end = end,
            _ => stretches.push(start..end),
        }
    }
    stretches
}

#[cfg(test)]
mod tests {
    #[test]
    fn stretches_merge_and_stay_within_the_file() {
        let stretches = super::stretches([1, 7, 30, 39, 900].into_iter(), 2, 1..41);
        assert_eq!(stretches, [1..10, 28..33, 37..41, 900..901]);
    }
}
