//! A table of finished text.

/// How a cell or sentence should strike the reader. Its words must say the same without colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Faint,
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub heading: String,
    /// A second line for the heading, such as a unit. May be empty.
    pub detail: String,
    pub align: Align,
}

impl Column {
    pub(crate) fn words(heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), detail: String::new(), align: Align::Left }
    }

    pub(crate) fn figures(heading: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { heading: heading.into(), detail: detail.into(), align: Align::Right }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cell {
    /// Leading spaces mark a line that belongs to the one above.
    pub text: String,
    pub tone: Tone,
}

impl Cell {
    pub(super) fn toned(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(content: Option<T>) -> Self {
        content.map(Into::into).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub title: String,
    pub columns: Vec<Column>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<Cell>>,
    /// Sentences to show under it.
    pub notes: Vec<String>,
}

impl Table {
    /// Columns and rows in which every cell is empty are left out.
    pub(crate) fn new(
        title: impl Into<String>,
        mut columns: Vec<Column>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let is_filled = |cell: &Cell| !cell.text.is_empty();
        let mut rows: Vec<_> = rows.into_iter().filter(|row| row.iter().any(is_filled)).collect();
        for index in (0..columns.len()).rev() {
            if !rows.iter().any(|row| is_filled(&row[index])) {
                columns.remove(index);
                for row in &mut rows {
                    row.remove(index);
                }
            }
        }
        Self { title: title.into(), columns, rows, notes: Vec::new() }
    }

    pub(crate) fn noting(mut self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    /// Keeps the first rows, and says how many others there are.
    pub(crate) fn cut_to(mut self, most: usize) -> Self {
        if self.rows.len() > most {
            self.notes.insert(0, format!("And {} more; --format json has them all.", self.rows.len() - most));
            self.rows.truncate(most);
        }
        self
    }

    pub(crate) fn if_filled(self) -> Option<Self> {
        (!self.rows.is_empty()).then_some(self)
    }
}
