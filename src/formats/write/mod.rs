//! Rows as CSV, and files that appear whole.

pub(crate) mod csv;
pub(crate) mod file;

pub use self::csv::{Dialect, RowWriter};
pub use file::{check_new_file, write_new_file};
