//! The parts of a sign-off: its criteria, what was tested, and the worst ports.

use itertools::Itertools;

use super::details::build_grade_table;
use super::{Cell, Column, Summary, Table, Tone};
use crate::analysis::{Criterion, TestCoverage, TestedCount};
use crate::base::prose::{counted, listed};
use crate::messages::time::span;

const WORST_PORT_COUNT: usize = 8;

impl Summary<'_> {
    pub(crate) fn build_criteria_table(&self) -> Option<Table> {
        let criteria = &self.answer.details.criteria;
        let build_row = |criterion: &Criterion| {
            let result = match criterion.passed {
                Some(true) => Cell::toned("pass", Tone::Good),
                Some(false) => Cell::toned("fail", Tone::Bad),
                None => Cell::toned("not tested", Tone::Warning),
            };
            vec![
                criterion.name.into(),
                criterion.required.as_str().into(),
                criterion.measured.as_str().into(),
                result,
            ]
        };
        let passed_count = criteria.iter().filter(|criterion| criterion.passed == Some(true)).count();
        let columns = ["criterion", "required", "worst measured", "result"].map(Column::words).into();
        let title = format!("Sign-off: {passed_count} of {} criteria met", criteria.len());
        Table::new(title, columns, criteria.iter().map(build_row)).if_filled()
    }

    /// Failed endpoints first, and then by rising bandwidth.
    pub(crate) fn build_worst_ports_table(&self) -> Option<Table> {
        let endpoints = &self.answer.details.endpoints;
        let sorted = endpoints.iter().sorted_by(|a, b| {
            a.passed
                .cmp(&b.passed)
                .then(a.bandwidth_gbps.unwrap_or(0.0).total_cmp(&b.bandwidth_gbps.unwrap_or(0.0)))
        });
        let failed_count = endpoints.iter().filter(|endpoint| !endpoint.passed).count();
        let title = format!("Worst ports ({failed_count} of {} failed)", endpoints.len());
        build_grade_table(title, sorted.take(WORST_PORT_COUNT))
    }

    fn list_coverage(&self) -> [(&'static str, TestedCount); 4] {
        let TestCoverage { hosts, endpoints, cables, gpus } = self.answer.details.coverage;
        [("host", hosts), ("port", endpoints), ("inter-switch cable", cables), ("GPU", gpus)]
    }

    fn get_loaded_s(&self) -> Option<f64> {
        self.index.run.history.watch?.loaded_s
    }

    pub(crate) fn describe_coverage(&self) -> String {
        let known = self.list_coverage().into_iter().filter(|(_, count)| count.known > 0);
        let parts = known
            .map(|(noun, count)| format!("{} of {}", count.tested, counted(count.known, noun)))
            .collect_vec();
        let load = self.get_loaded_s().map_or("none beyond the tests themselves".to_owned(), span);
        format!(
            "Tested with traffic: {}. Time under load: {load}.",
            if parts.is_empty() { "nothing".to_owned() } else { listed(&parts) }
        )
    }

    /// A phrase for each part or kind of test that the run left out.
    pub(crate) fn list_untested(&self) -> Vec<String> {
        let (run, details) = (self.index.run, &self.answer.details);
        let parts = self.list_coverage().into_iter().filter(|(_, count)| count.tested < count.known);
        let parts = parts.map(|(noun, count)| {
            format!("{}, which carried no traffic.", counted(count.known - count.tested, noun))
        });
        let check_count = self.answer.not_checked.iter().map(|check| check.id).unique().count();
        let tests = [
            run.topology
                .cables
                .is_empty()
                .then(|| "the cables between switches, since no topology lists them.".to_owned()),
            details
                .bisections
                .is_empty()
                .then(|| "all hosts sending at once; --thorough adds that.".to_owned()),
            self.get_loaded_s().is_none().then(|| "sustained load; --soak adds that.".to_owned()),
            self.index
                .config
                .cabling_plan
                .is_empty()
                .then(|| "the cabling against a plan; --cabling-plan adds that.".to_owned()),
            (check_count > 0).then(|| {
                format!("{}, listed under Not checked.", counted(check_count, "configuration check"))
            }),
        ];
        parts.chain(tests.into_iter().flatten()).collect()
    }
}
