//! What a rule observes on single hosts, and how that folds into findings.

use std::fmt::Display;

use super::link::Link;
use crate::base::groups::{distinct, grouped};
use crate::model::{ByLocation, DeviceLocation, Exceptions, Fact, FindingId, Host, Message, Severity};

const MAX_EVIDENCE: usize = 8;

impl From<&Host> for DeviceLocation {
    fn from(host: &Host) -> Self {
        Self::for_host(&host.name)
    }
}

impl From<Link<'_>> for DeviceLocation {
    fn from(link: Link) -> Self {
        Self { port: Some(link.port.port), ..link.card() }
    }
}

pub(super) struct Note {
    severity: Severity,
    place: DeviceLocation,
    /// A statement that can follow `On HOSTS, `. Notes with the same one fold together.
    what: String,
    reading: Option<String>,
    remarks: Vec<String>,
    fix: String,
}

impl Note {
    pub fn saw(&mut self, seen: impl Display, source: impl Display, expected: impl Display) -> &mut Self {
        self.reading = Some(format!("{seen}, read from {source}; expected {expected}."));
        self
    }

    /// A sentence that holds for every host of the finding.
    pub fn remark(&mut self, sentence: impl Into<String>) -> &mut Self {
        self.remarks.push(sentence.into());
        self
    }

    pub fn remark_if(&mut self, sentence: Option<&str>) -> &mut Self {
        self.remarks.extend(sentence.map(str::to_owned));
        self
    }

    pub fn fix(&mut self, fix: impl Into<String>) {
        self.fix = fix.into();
    }
}

#[derive(Default)]
pub(super) struct Notes {
    notes: Vec<Note>,
    /// Findings about the fleet as a whole, which need no folding.
    whole: Vec<(Fact, Message)>,
}

impl Notes {
    pub fn add(
        &mut self,
        severity: Severity,
        place: impl Into<DeviceLocation>,
        what: impl Into<String>,
    ) -> &mut Note {
        let (place, what) = (place.into(), what.into());
        let last = self.notes.len();
        self.notes.push(Note {
            severity,
            place,
            what,
            reading: None,
            remarks: Vec::new(),
            fix: String::new(),
        });
        &mut self.notes[last]
    }

    pub fn add_whole(&mut self, fact: Fact, words: Message) {
        self.whole.push((fact, words));
    }

    pub fn fold(self, id: FindingId, exceptions: &Exceptions) -> Vec<(Fact, Message)> {
        let counted = self.notes.iter().filter(|note| !exceptions.contains(id, &note.place.host));
        let alike = grouped(counted, |note| (note.severity, &note.what));
        alike.iter().map(|(_, notes)| finding(id, notes)).chain(self.whole.iter().cloned()).collect()
    }
}

fn finding(id: FindingId, notes: &[&Note]) -> (Fact, Message) {
    let first = notes[0];
    let fact = Fact::new(id, first.severity, distinct(notes.iter().map(|note| note.place.clone())));
    let mut words = Message::new(format!("On {}, {}", places(notes), first.what), Vec::new(), &first.fix);

    let readings = grouped(notes.iter().copied().filter(|note| note.reading.is_some()), |note| &note.reading);
    let shown = readings.iter().take(MAX_EVIDENCE);
    words.evidence.extend(
        shown.filter_map(|(reading, notes)| Some(format!("{}: {}", places(notes), reading.as_ref()?))),
    );
    if readings.len() > MAX_EVIDENCE {
        words.evidence.push(format!("And {} more readings.", readings.len() - MAX_EVIDENCE));
    }
    words.evidence.extend(first.remarks.iter().cloned());

    if notes.iter().any(|note| note.fix != first.fix) {
        words.fix += &format!(" That is for {}; adapt it for the others.", places(&[first]));
    }
    let fixes = notes.iter().map(|note| (note.place.clone(), note.fix.clone())).collect();
    words.by_location = Some(ByLocation { what: first.what.clone(), fixes });
    (fact, words)
}

fn places(notes: &[&Note]) -> String {
    DeviceLocation::format_names(notes.iter().map(|note| &note.place))
}
