//! The colours of flame graphs: a hue for each kind of code, a shade for each name.

use std::fmt;

use crate::profile::{CodeKind, TRUNCATED, analysis::Symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour(pub [u8; 3]);

impl Colour {
    /// The colour that lies `part` of the way to `other`.
    pub fn toward(self, other: Self, part: f64) -> Self {
        let mix = |from: u8, to: u8| f64::from(from) * (1.0 - part) + f64::from(to) * part;
        Self([0, 1, 2].map(|channel| mix(self.0[channel], other.0[channel]) as u8))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    User,
    Kernel,
    Jit,
    Interpreted,
    Unnamed,
    Truncated,
    Command,
}

impl Family {
    pub const ALL: [Self; 7] = [
        Self::User,
        Self::Kernel,
        Self::Jit,
        Self::Interpreted,
        Self::Unnamed,
        Self::Truncated,
        Self::Command,
    ];

    pub fn of(symbol: &Symbol) -> Self {
        match symbol.kind {
            _ if symbol.is_command => Self::Command,
            _ if symbol.name == TRUNCATED => Self::Truncated,
            _ if !symbol.named => Self::Unnamed,
            _ if symbol.mark() == "[k]" => Self::Kernel,
            Some(CodeKind::Jit) => Self::Jit,
            None if symbol.name.ends_with("_[j]") => Self::Jit,
            Some(CodeKind::Interpreted) => Self::Interpreted,
            _ => Self::User,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user code",
            Self::Kernel => "kernel",
            Self::Jit => "JIT code",
            Self::Interpreted => "interpreted",
            Self::Unnamed => "no name",
            Self::Truncated => "callers missing",
            Self::Command => "command",
        }
    }

    /// `shade` runs from 0 to 1. All shades carry black text.
    pub fn colour(self, shade: f64) -> Colour {
        let (from, to) = match self {
            Self::User => ([250, 140, 90], [253, 214, 110]),
            Self::Kernel => ([120, 175, 240], [170, 215, 248]),
            Self::Jit => ([115, 205, 135], [185, 230, 150]),
            Self::Interpreted => ([195, 160, 240], [228, 195, 248]),
            Self::Unnamed => ([200, 188, 176], [224, 214, 202]),
            Self::Truncated => ([240, 150, 175], [240, 150, 175]),
            Self::Command => ([196, 204, 214], [216, 222, 230]),
        };
        Colour(from).toward(Colour(to), shade)
    }
}

/// A name has the same colour in every graph.
pub fn of_symbol(symbol: &Symbol) -> Colour {
    let shade = f64::from(crc32fast::hash(symbol.name.as_bytes()) % 256) / 255.0;
    Family::of(symbol).colour(shade)
}
