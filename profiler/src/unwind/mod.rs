//! Call frame information, reduced to the rules that the kernel side follows.
