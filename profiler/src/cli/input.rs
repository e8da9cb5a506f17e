//! The INPUT and FILTER arguments that every reading command shares.
