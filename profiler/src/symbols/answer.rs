//! The answer for one address, and how it becomes a frame.

use super::Place;
use crate::profile::{Frame, FrameId, Function, Line, Object, ObjectId, Profile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Never empty.
    Named(Vec<Place>),
    /// `start` is the offset of the enclosing function if that is known, else the address's own.
    Unnamed { start: u64 },
}

impl Answer {
    pub fn new(places: Vec<Place>, start: impl FnOnce() -> u64) -> Self {
        if places.is_empty() {
            Self::Unnamed { start: start() }
        } else {
            Self::Named(places)
        }
    }

    pub fn frame(&self, profile: &mut Profile, object: ObjectId, offset: u64) -> FrameId {
        let lines = match self {
            Self::Named(places) => places.iter().map(|place| line(profile, place)).collect(),
            Self::Unnamed { start } => {
                let name = format!("{}+{start:#x}", Object::name(&profile.objects[object]));
                let function = Function {
                    name: profile.text(&name),
                    file: profile.text(""),
                    named: false,
                };
                let function = profile.functions.intern(function);
                [Line {
                    function,
                    number: 0,
                }]
                .into()
            }
        };
        profile.frames.intern(Frame {
            object: Some(object),
            offset,
            lines,
        })
    }
}

pub fn line(profile: &mut Profile, place: &Place) -> Line {
    Line {
        function: profile.function(&place.function, &place.file),
        number: place.line,
    }
}

/// The offset in a stand-in name, `FILE+0xOFFSET`.
pub fn start_in_stand_in(name: &str) -> Option<u64> {
    u64::from_str_radix(name.rsplit_once("+0x")?.1, 16).ok()
}
