//! The terminal browser of `report` and `top`.
