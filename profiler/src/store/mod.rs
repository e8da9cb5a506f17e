//! History: profiles kept by time, on this machine or for a fleet.
