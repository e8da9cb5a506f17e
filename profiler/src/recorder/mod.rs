//! Joins capture and naming into a stream of profiles.
