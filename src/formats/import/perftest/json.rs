//! The file of `--out_json`.

use super::Reader;
use super::banner::{setting, title};
use crate::formats::import::lines::Line;

impl<'a> Reader<'a> {
    /// Early releases wrote bare words and trailing commas, which no JSON parser takes.
    pub(super) fn member(&mut self, (key, value): (&str, &str), line: &Line<'a>) {
        let [key, value] = [key, value].map(|text| text.trim_matches([' ', '"', '#']));
        let heading = match key {
            "test" => return title(value).into_iter().for_each(|kind| self.begin_run(kind)),
            "MsgSize" => "bytes",
            "n_iterations" => "iterations",
            "BW_average" => "bwaverage",
            "MsgRate" => "msgrate",
            "percentile_99" => "99%",
            "percentile_99.9" => "99.9%",
            "t_min" | "t_max" | "t_typical" | "t_avg" => key,
            _ => return setting(&mut self.trial, key, value),
        };
        if self.object.get(&[heading]).is_some() {
            self.end_object();
        }
        self.object_line = self.object_line.or(Some(*line));
        self.object.0.extend(value.parse().ok().map(|figure| (heading.to_owned(), figure)));
    }

    pub(super) fn end_object(&mut self) {
        let figures = std::mem::take(&mut self.object);
        if let Some(line) = self.object_line.take() {
            self.add(&figures, &line);
        }
    }
}
