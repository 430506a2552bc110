//! The pair matrix: figures where they fit, otherwise a mark for each pair.

use fabscope::output::tables::{Cell, Matrix, Tone};
use unicode_width::UnicodeWidthStr;

use super::Page;

impl Page {
    pub fn matrix(&mut self, matrix: &Matrix) {
        let names: Vec<_> = matrix.hosts.iter().map(|host| self.style.text(host)).collect();
        let numbered: Vec<_> =
            names.iter().zip(1..).map(|(name, number)| format!("{number:>2} {name}")).collect();
        let numbers: Vec<_> = (1..=names.len()).map(|number| number.to_string()).collect();
        let figure_width = widest(matrix.cells.iter().flatten().map(|cell| &cell.text)) + 1;
        let fits =
            |labels: &[String], width: usize| widest(labels) + labels.len() * (width + 1) <= self.style.width;
        let named_width = figure_width.max(widest(&names) + 1);

        let mut legend = format!("* {}", matrix.slow);
        if fits(&names, named_width) {
            self.grid(
                matrix,
                &names,
                &[names.iter().map(|name| format!("{name} ")).collect()],
                named_width,
                figure,
            );
        } else if fits(&numbered, figure_width) {
            self.grid(
                matrix,
                &numbered,
                &[numbers.iter().map(|n| format!("{n} ")).collect()],
                figure_width,
                figure,
            );
        } else if fits(&numbered, 1) {
            let digits =
                |range| numbers.iter().map(|n| format!("{n:>2}")[range..=range].to_owned()).collect();
            self.grid(matrix, &numbered, &[digits(0), digits(1)], 1, mark);
            legend = format!("{legend}; . better than that; X failed; blank, not measured");
        } else {
            return;
        }
        if matrix.cells.iter().flatten().any(|cell| cell.tone == Tone::Warning) || legend.contains(';') {
            self.hanging("", 0, &legend, Tone::Faint);
        }
    }

    fn grid(
        &mut self,
        matrix: &Matrix,
        labels: &[String],
        heads: &[Vec<String>],
        width: usize,
        show: fn(&Cell) -> String,
    ) {
        let style = self.style;
        let right = |text: &str, tone| " ".repeat(width + 1 - text.width()) + &style.paint(text, tone);
        let left = |label: &str| label.to_owned() + &" ".repeat(widest(labels) - label.width());
        self.heading(&matrix.title, Tone::Plain);
        for head in heads {
            self.line(&(left("") + &head.iter().map(|text| right(text, Tone::Faint)).collect::<String>()));
        }
        for (label, row) in labels.iter().zip(&matrix.cells) {
            self.line(
                &(left(label) + &row.iter().map(|cell| right(&show(cell), cell.tone)).collect::<String>()),
            );
        }
    }
}

/// The star says without colour what the colour says.
fn figure(cell: &Cell) -> String {
    format!("{}{}", cell.text, if cell.tone == Tone::Warning { '*' } else { ' ' })
}

fn mark(cell: &Cell) -> String {
    match cell.tone {
        Tone::Bad => "X",
        Tone::Warning => "*",
        Tone::Good => ".",
        Tone::Plain | Tone::Faint => " ",
    }
    .to_owned()
}

fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| text.width()).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::super::style::tests::PLAIN;
    use super::*;

    fn shown(hosts: usize) -> String {
        let cell = |source, target| match (source, target) {
            _ if source == target => Cell::default(),
            (0, 1) => Cell { text: "fail".into(), tone: Tone::Bad },
            (1, 0) => Cell { text: "45.0".into(), tone: Tone::Warning },
            _ => Cell { text: "90.0".into(), tone: Tone::Good },
        };
        let mut page = Page::new(PLAIN);
        page.matrix(&Matrix {
            title: "M".into(),
            hosts: (1..=hosts).map(|number| format!("n{number:02}")).collect(),
            cells: (0..hosts).map(|source| (0..hosts).map(|target| cell(source, target)).collect()).collect(),
            slow: "slow".into(),
        });
        page.as_str().to_owned()
    }

    #[test]
    fn a_small_matrix_has_figures_and_reads_without_colour() {
        let expected =
            "M\n     n01   n02   n03\nn01       fail  90.0\nn02 45.0*       90.0\nn03 90.0  90.0\n* slow\n";
        assert_eq!(shown(3), expected);
    }

    #[test]
    fn a_large_matrix_has_marks_and_fits() {
        let text = shown(32);
        assert!(text.contains(" 1 n01   X . .") && text.contains(" 2 n02 *   . ."), "{text}");
        assert!(text.lines().all(|line| line.width() <= 80), "{text}");
    }
}
