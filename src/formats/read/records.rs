//! Splits CSV into cells on one thread while another makes rows of them; each is about half the work.

use std::io::Read;
use std::sync::mpsc;
use std::{panic, thread};

use csv::StringRecord;

use crate::formats::Problem;
use crate::formats::sheet::{self, HeaderPlace};
use crate::formats::text::Lines;

/// A batch ends at whichever it reaches first.
const BATCH_LINES: usize = 512;
const BATCH_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Line {
    /// Of its last line in the file, should a cell hold several.
    pub number: u64,
    pub record: StringRecord,
    /// The file ended inside a quoted cell.
    pub quote_is_open: bool,
    /// The file ended here without a line end.
    pub is_unended: bool,
}

/// In order, until the end or the first problem. `text` stands at the header.
pub(super) fn for_each_line(
    text: Lines<impl Read>,
    place: &HeaderPlace,
    mut take: impl FnMut(&Line) -> Result<(), Problem> + Send,
) -> Result<(), Problem> {
    let mut csv = sheet::reader(text, place.separator);
    let (send_full, full) = mpsc::sync_channel::<Vec<Line>>(4);
    let (send_used, used) = mpsc::channel();
    thread::scope(|scope| {
        let taker = thread::Builder::new().spawn_scoped(scope, move || {
            full.into_iter().try_for_each(|batch| {
                batch.iter().try_for_each(&mut take)?;
                send_used.send(batch).ok();
                Ok(())
            })
        })?;
        let split = loop {
            let mut batch = used.try_recv().unwrap_or_default();
            let filled = fill(&mut batch, &mut csv, place.lines_above);
            if batch.is_empty() || send_full.send(batch).is_err() || filled.is_err() {
                break filled;
            }
        };
        drop(send_full);
        taker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).and(split)
    })
}

fn fill(
    batch: &mut Vec<Line>,
    csv: &mut csv::Reader<Lines<impl Read>>,
    lines_above: u64,
) -> Result<(), Problem> {
    batch.resize_with(BATCH_LINES, Line::default);
    let (start, mut count, mut outcome) = (csv.position().byte(), 0, Ok(true));
    while count < BATCH_LINES && csv.position().byte() - start < BATCH_BYTES {
        let line = &mut batch[count];
        outcome = csv.read_record(&mut line.record);
        if !matches!(outcome, Ok(true)) {
            break;
        }
        line.number = lines_above + csv.position().line() - 1;
        line.quote_is_open = csv.get_ref().is_exhausted();
        line.is_unended = csv.get_ref().lacked_last_end();
        count += 1;
    }
    batch.truncate(count);
    outcome.map(drop).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => Problem::new(format!("cannot read it: {other:?}")),
    })
}
