//! Choosing a format for `-o`, and writing a profile in it.
