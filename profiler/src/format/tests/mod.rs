//! Properties of the formats: what is written reads back, and nothing makes a reader panic.

pub mod arbitrary;
mod damage;
mod memory;
mod round_trip;
