//! A row's time of day, as it is written and as spreadsheets and data frames write it back.

use std::time::SystemTime;

use itertools::Itertools;

/// With its `T` and `Z` a spreadsheet keeps it as text, and so does not shorten it to the minute.
pub(crate) fn written(time: SystemTime) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_millis(time)
}

/// `None` where the order of day and month is a guess, and for what is no time in UTC.
pub(super) fn parse(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    let text = ["Z", "UTC", "+00:00", "+0000", "+00"]
        .iter()
        .find_map(|zone| text.strip_suffix(zone))
        .unwrap_or(text);
    if let Ok(time) = humantime::parse_rfc3339_weak(text) {
        return Some(time);
    }
    let (date, clock) = text.split_once(['T', ' '])?;
    let (year, month, day) = match date.split(['-', '/', '.']).collect_tuple()? {
        (day, month, year) if date.contains('.') && year.len() == 4 => (year, month, day),
        in_order => in_order,
    };
    let (hour, rest) = clock.trim().split_once(':')?;
    let seconds = if rest.contains(':') { "" } else { ":00" };
    let rest = rest.replace(',', ".");
    humantime::parse_rfc3339_weak(&format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{rest}{seconds}")).ok()
}
