//! Running the kernel side: loading it, pointing it at a target, draining it.
