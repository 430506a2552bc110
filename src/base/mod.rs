//! Small things that every layer uses, and that know nothing of fabrics.

pub(crate) mod groups;
pub mod hostlist;
pub(crate) mod keyword_enum;
pub(crate) mod parallel;
pub(crate) mod prose;
pub(crate) mod sharing;
pub(crate) mod stats;
pub mod text;
pub mod units;

/// The same cases in every run of a property test.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
