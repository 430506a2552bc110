//! Aligned tables that fit the terminal.

use fabscope::output::tables::{Align, Table, Tone};
use unicode_width::UnicodeWidthStr;

use super::Page;
use super::wrap::{narrowest, wrap};

const GUTTER: usize = 2;
/// Words squeezed into less are no longer readable.
const NARROWEST_WORDS: usize = 12;

type Line = Vec<(String, Tone)>;

/// A column's place in the table, and its width.
#[derive(Clone, Copy)]
struct Slot {
    index: usize,
    align: Align,
    width: usize,
    narrowest: usize,
}

impl Page {
    pub fn tables(&mut self, tables: impl IntoIterator<Item = Table>) {
        for table in tables {
            self.table(&table);
        }
    }

    fn table(&mut self, table: &Table) {
        let safe = |text: &str, tone| (self.style.text(text), tone);
        let headings: Line = table.columns.iter().map(|column| safe(&column.heading, Tone::Faint)).collect();
        let details: Line = table.columns.iter().map(|column| safe(&column.detail, Tone::Faint)).collect();
        let rows = table.rows.iter().map(|row| row.iter().map(|cell| safe(&cell.text, cell.tone)).collect());
        let lines: Vec<Line> = [headings, details].into_iter().chain(rows).collect();
        let slots =
            table.columns.iter().enumerate().map(|(index, column)| Slot::of(index, column.align, &lines));

        self.heading(&table.title, Tone::Plain);
        for (part, slots) in fit(slots.collect(), self.style.width).iter().enumerate() {
            if part > 0 {
                self.gap();
            }
            for line in &lines {
                self.table_line(line, slots);
            }
        }
        for note in &table.notes {
            self.hanging("", 0, note, Tone::Plain);
        }
    }

    fn table_line(&mut self, cells: &Line, slots: &[Slot]) {
        let wrapped: Vec<_> = slots.iter().map(|slot| wrap_cell(&cells[slot.index].0, slot.width)).collect();
        for depth in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let padded = slots.iter().zip(&wrapped).map(|(slot, pieces)| {
                let text = pieces.get(depth).map_or_default(String::as_str);
                let padding = " ".repeat(slot.width.saturating_sub(text.width()));
                let painted = self.style.paint(text, cells[slot.index].1);
                if slot.align == Align::Left { painted + &padding } else { padding + &painted }
            });
            let line = padded.collect::<Vec<_>>().join(&" ".repeat(GUTTER));
            if !line.trim().is_empty() {
                self.line(&line);
            }
        }
    }
}

/// A pair breaks between its two names if it can, and an indented label keeps its indent.
fn wrap_cell(text: &str, width: usize) -> Vec<String> {
    if text.width() <= width {
        return vec![text.to_owned()];
    }
    if let Some(at) = [" – ", " - "].iter().find_map(|dash| Some(text.find(dash)? + dash.len())) {
        let halves = [text[..at].trim_end().to_owned(), format!("  {}", &text[at..])];
        if halves.iter().all(|half| half.width() <= width) {
            return halves.into();
        }
    }
    let (indent, words) = text.split_at(text.len() - text.trim_start_matches(' ').len());
    wrap(words, width.saturating_sub(indent.len())).iter().map(|line| format!("{indent}{line}")).collect()
}

impl Slot {
    /// Headings and words may wrap. Figures never do.
    fn of(index: usize, align: Align, lines: &[Line]) -> Self {
        let texts = || lines.iter().map(|line| line[index].0.as_str());
        let width = texts().map(UnicodeWidthStr::width).max().unwrap_or(0);
        let least = texts().enumerate().map(|(number, text)| match align {
            Align::Left => narrowest(text).max(NARROWEST_WORDS),
            Align::Right if number < 2 => narrowest(text),
            Align::Right => text.width(),
        });
        Self { index, align, width, narrowest: least.max().unwrap_or(0).min(width) }
    }
}

/// Narrows the columns that have most to give. If that is not enough, the table is cut into parts, each of which
/// repeats the first column.
fn fit(mut slots: Vec<Slot>, room: usize) -> Vec<Vec<Slot>> {
    let span = |slots: &[Slot], width: fn(&Slot) -> usize| {
        slots.iter().map(|slot| width(slot) + GUTTER).sum::<usize>().saturating_sub(GUTTER)
    };
    let mut rest = Vec::new();
    while slots.len() > 2 && span(&slots, |slot| slot.narrowest) > room {
        rest.insert(0, slots.remove(slots.len() - 1));
    }
    let later = if rest.is_empty() { Vec::new() } else { fit([&slots[..1], &rest].concat(), room) };
    for slot in &mut slots {
        slot.width = slot.width.min(room.max(slot.narrowest));
    }
    for _ in room..span(&slots, |slot| slot.width) {
        let roomiest = slots.iter_mut().max_by_key(|slot| slot.width - slot.narrowest);
        if let Some(slot) = roomiest.filter(|slot| slot.width > slot.narrowest) {
            slot.width -= 1;
        }
    }
    [vec![slots], later].concat()
}

#[cfg(test)]
mod tests {
    use fabscope::output::tables::{Cell, Column};

    use super::super::style::Style;
    use super::super::style::tests::PLAIN;
    use super::*;

    fn shown(style: Style, rows: &[[&str; 3]]) -> String {
        let column = |heading: &str, detail: &str, align| Column {
            heading: heading.into(),
            detail: detail.into(),
            align,
        };
        let columns = vec![
            column("pair", "", Align::Left),
            column("median", "µs", Align::Right),
            column("interval", "", Align::Right),
        ];
        let rows = rows.iter().map(|row| row.map(Cell::from).to_vec()).collect();
        let mut page = Page::new(style);
        page.tables([Table { title: "T".into(), columns, rows, notes: Vec::new() }]);
        page.as_str().to_owned()
    }

    #[test]
    fn columns_line_up_by_the_width_that_is_shown() {
        let rows = [["a → b", "1.5", "1 to 2"], ["東京", "10.25", ""]];
        assert_eq!(
            shown(PLAIN, &rows),
            "T\npair   median  interval\n           µs\na → b     1.5    1 to 2\n東京    10.25\n"
        );
        let ascii = shown(Style { unicode: false, ..PLAIN }, &rows[..1]);
        assert_eq!(ascii, "T\npair    median  interval\n            us\na -> b     1.5    1 to 2\n");
    }

    #[test]
    fn words_wrap_and_figures_stay_whole() {
        let text = shown(
            Style { width: 40, ..PLAIN },
            &[["rack1-node0001 → rack1-node0002", "1.5", "10.2 to 11.8"]],
        );
        assert!(text.ends_with("rack1-node0001 →       1.5  10.2 to 11.8\nrack1-node0002\n"), "{text}");
    }

    #[test]
    fn a_label_breaks_where_it_still_reads() {
        assert_eq!(wrap_cell("E810 (Eth) – ConnectX-5 (Eth)", 24), ["E810 (Eth) –", "  ConnectX-5 (Eth)"]);
        assert_eq!(wrap_cell("  predicted from the two", 20), ["  predicted from the", "  two"]);
    }

    #[test]
    fn a_table_that_cannot_be_narrowed_is_cut_into_parts() {
        let host = "node0001.cluster.example.org";
        let text = shown(Style { width: 44, ..PLAIN }, &[[host, "1.5", "10.2 to 11.8"]]);
        assert_eq!(text.matches(host).count(), 2, "{text}");
        assert!(text.lines().all(|line| line.width() <= 44) && text.contains("10.2 to 11.8"), "{text}");
    }
}
