//! What goes wrong with a file, said so that the user can find the place.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// A fault in some text, before it is known which file held it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Problem {
    pub line: Option<u64>,
    pub cause: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    pub fn at(line: u64, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    pub fn in_file(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), problem: self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(problem) => problem,
            Err(error) => Self::new(format!("cannot read it: {error}")),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct FileError {
    pub path: PathBuf,
    pub problem: Problem,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.problem.line.is_some() { "," } else { ":" };
        write!(f, "{}{separator} {}", shown(&self.path), self.problem)
    }
}

/// A path as messages name it.
pub(crate) fn shown(path: &Path) -> String {
    if path == Path::new("-") {
        return "standard input".into();
    }
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
}

/// The start of a file's text, quoted and escaped for a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
