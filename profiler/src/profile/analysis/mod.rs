//! Questions asked of a profile, answered as data for the views.
