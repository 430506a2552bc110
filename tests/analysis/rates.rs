//! How often the verdicts are right. The table in `docs/method.md` is the output of
//! `cargo test --release --test analysis error_rates -- --ignored --nocapture`.

use std::collections::BTreeSet;

use fabscope::model::AnalysisConfig;
use itertools::Itertools;

use super::cluster::{BROADCOM, Class, Cluster, INTEL, MELLANOX, QLOGIC};
use super::{Findings, judged};

struct Case {
    name: &'static str,
    penalty: f64,
    /// The hosts that findings of slow hosts, groups and paths should name.
    culprits: &'static [&'static str],
    cluster: fn(u64) -> Cluster,
}

const fn case(
    name: &'static str,
    penalty: f64,
    culprits: &'static [&'static str],
    cluster: fn(u64) -> Cluster,
) -> Case {
    Case { name, penalty, culprits, cluster }
}

fn two(other: Class, [first, second]: [usize; 2], noise: f64, seed: u64) -> Cluster {
    Cluster::new(&[(MELLANOX, first), (other, second)], noise, seed)
}

fn repeated(mut cluster: Cluster, repeats: u32) -> Cluster {
    cluster.repeats = repeats;
    cluster
}

fn half_of(mut cluster: Cluster) -> Cluster {
    cluster.pairs.retain(|_| cluster.rng.bool());
    cluster
}

fn crowded(mut cluster: Cluster) -> Cluster {
    cluster.sharing = 0.4;
    cluster
}

fn multiplying(mut cluster: Cluster) -> Cluster {
    cluster.multiplies = true;
    cluster
}

fn many_faults(cluster: Cluster) -> Cluster {
    let hosts =
        cluster.slowed("m0", 0.0, 0.5).slowed("m1", 2.0, 1.0).slowed("q0", 0.0, 0.3).slowed("q1", 0.0, 0.6);
    hosts.between(0.5, &["m2"], &["m7"]).between(0.4, &["m3"], &["q7"])
}

const CASES: &[Case] = &[
    case("3+3, alike", 0.0, &[], |seed| two(BROADCOM, [3, 3], 1.0, seed)),
    case("3+3, one class slower", 0.0, &[], |seed| two(QLOGIC, [3, 3], 1.0, seed)),
    case("3+3, 40 repeats", 0.0, &[], |seed| repeated(two(QLOGIC, [3, 3], 1.0, seed), 40)),
    case("3+3, one repeat", 0.0, &[], |seed| repeated(two(QLOGIC, [3, 3], 1.0, seed), 1)),
    case("3+3, twice the noise", 0.0, &[], |seed| two(QLOGIC, [3, 3], 2.0, seed)),
    case("3+2", 0.0, &[], |seed| two(QLOGIC, [3, 2], 1.0, seed)),
    case("10+3", 0.0, &[], |seed| two(QLOGIC, [10, 3], 1.0, seed)),
    case("3+3+3", 0.0, &[], |seed| Cluster::new(&[(MELLANOX, 3), (QLOGIC, 3), (INTEL, 3)], 1.0, seed)),
    case("4+4, one slow host", 0.0, &["m0"], |seed| two(QLOGIC, [4, 4], 1.0, seed).slowed("m0", 2.0, 0.25)),
    case("4+4, one path 30% slow", 0.0, &["m0", "q0"], |seed| {
        two(QLOGIC, [4, 4], 1.0, seed).between(0.3, &["m0"], &["q0"])
    }),
    case("3+3", 0.11, &[], |seed| two(QLOGIC, [3, 3], 1.0, seed)),
    case("3+2", 0.11, &[], |seed| two(QLOGIC, [3, 2], 1.0, seed)),
    case("3+3, a tenth of the noise", 0.04, &[], |seed| two(QLOGIC, [3, 3], 0.1, seed)),
    case("4+4, one slow host", 0.11, &["m0"], |seed| two(QLOGIC, [4, 4], 1.0, seed).slowed("m0", 2.0, 0.25)),
    case("8+8", 0.06, &[], |seed| two(QLOGIC, [8, 8], 1.0, seed)),
    case("8+8, half the pairs", 0.11, &[], |seed| half_of(two(QLOGIC, [8, 8], 1.0, seed))),
    case("64+64, six partners each", 0.05, &[], |seed| {
        Cluster::sampled(&[(MELLANOX, 64), (QLOGIC, 64)], 1.0, seed)
    }),
    case("6 alike", 0.0, &[], |seed| Cluster::new(&[(MELLANOX, 6)], 1.0, seed)),
    case("6 alike, two at half speed", 0.0, &["m0", "m1"], |seed| {
        Cluster::new(&[(MELLANOX, 6)], 1.0, seed).slowed("m0", 0.0, 0.5).slowed("m1", 0.0, 0.5)
    }),
    case("8 alike, one 20% slow", 0.0, &["m0"], |seed| {
        Cluster::new(&[(MELLANOX, 8)], 1.0, seed).slowed("m0", 0.0, 0.8)
    }),
    case("6 alike, an uplink 30% slow", 0.0, &["m0", "m1", "m2", "m3", "m4", "m5"], |seed| {
        Cluster::new(&[(MELLANOX, 6)], 1.0, seed).between(0.3, &["m0", "m1", "m2"], &["m3", "m4", "m5"])
    }),
    case("8+8, racked apart on 4 switches", 0.0, &[], |seed| two(BROADCOM, [8, 8], 1.0, seed).racked(4)),
    case("8+8, racked apart on 4 switches", 0.11, &[], |seed| two(BROADCOM, [8, 8], 1.0, seed).racked(4)),
    case("4+4, racked apart on 2 switches", 0.0, &[], |seed| two(BROADCOM, [4, 4], 1.0, seed).racked(4)),
    case("8+8, 4 switches, shared cables", 0.0, &[], |seed| {
        crowded(two(BROADCOM, [8, 8], 1.0, seed).racked(4))
    }),
    case("8+8, 4 switches, shared cables", 0.11, &[], |seed| {
        crowded(two(BROADCOM, [8, 8], 1.0, seed).racked(4))
    }),
    case(
        "8+8, 4 slow hosts, 2 slow paths",
        0.11,
        &["m0", "m1", "m2", "m3", "m7", "q0", "q1", "q7"],
        |seed| many_faults(two(QLOGIC, [8, 8], 1.0, seed)),
    ),
    case("8+8 alike, bandwidths multiply", 0.0, &[], |seed| multiplying(two(BROADCOM, [8, 8], 1.0, seed))),
    case("3+3 alike, bandwidths multiply", 0.0, &[], |seed| multiplying(two(BROADCOM, [3, 3], 1.0, seed))),
    case("12 alike, half of them 30% slow", 0.0, &["m0", "m1", "m2", "m3", "m4", "m5"], |seed| {
        (0..6).fold(Cluster::new(&[(MELLANOX, 12)], 1.0, seed), |all, host| {
            all.slowed(&format!("m{host}"), 0.0, 0.7)
        })
    }),
];

/// In percent of trials, but for `error`, which is in points.
#[derive(Debug, Default)]
struct Rates {
    /// With a penalty, of metrics in which it was found; without, of trials that claimed one.
    penalised: f64,
    truth_held: Option<f64>,
    error: Option<f64>,
    blamed_rightly: f64,
    /// A host that is not a culprit was named.
    blamed_wrongly: f64,
    called_slow_class: f64,
}

fn rates(case: &Case, trials: u64) -> Rates {
    let (mut rates, each) = (Rates::default(), 100.0 / trials as f64);
    let (mut errors, mut held) = (Vec::new(), 0.0);
    let culprits: BTreeSet<&str> = case.culprits.iter().copied().collect();
    for seed in 0..trials {
        let mut cluster = (case.cluster)(seed).with_penalty(case.penalty);
        let mut run = cluster.run();
        // Nothing in the figures tells a shared cable from a slow one, so those cases get the retests of `diagnose`.
        if cluster.sharing > 0.0 {
            cluster.follow_up(&mut run, &AnalysisConfig::default());
        }
        let answer = judged(&run);
        let penalties = answer.all("cross-vendor-penalty").len() as f64;
        rates.penalised += each * if case.penalty > 0.0 { penalties / 2.0 } else { penalties.min(1.0) };
        let blame = ["slow-host", "slow-group", "slow-path", "slow-pairs"].map(|id| answer.all(id)).concat();
        let blamed: BTreeSet<&str> =
            blame.iter().flat_map(|finding| &finding.hosts).map(String::as_str).collect();
        rates.blamed_rightly += each * f64::from(blamed == culprits);
        rates.blamed_wrongly += each * f64::from(!blamed.is_subset(&culprits));
        rates.called_slow_class += each * f64::from(!answer.all("slow-class").is_empty());
        let truth = 100.0 * case.penalty;
        for comparison in &answer.comparisons {
            held +=
                f64::from(comparison.interval_pct.is_some_and(|[low, high]| (low..=high).contains(&truth)));
            errors.push(comparison.effect_pct.map_or(f64::INFINITY, |effect| (effect - truth).abs()));
        }
    }
    rates.truth_held = (!errors.is_empty()).then(|| 100.0 * held / errors.len() as f64);
    Rates { error: median(errors), ..rates }
}

#[test]
fn verdicts_are_right_about_as_often_as_documented() {
    for case in [0, 1, 8, 9, 10, 18, 20, 22, 29].map(|index| &CASES[index]) {
        let rates = rates(case, 60);
        let is_rightly_penalised =
            if case.penalty > 0.0 { rates.penalised > 90.0 } else { rates.penalised < 5.0 };
        assert!(is_rightly_penalised && rates.blamed_rightly > 90.0, "{}: {rates:?}", case.name);
        assert!(rates.truth_held.is_none_or(|held| held > 88.0), "{}: {rates:?}", case.name);
        assert!(rates.error.is_none_or(|error| error < 1.5), "{}: {rates:?}", case.name);
    }
}

#[test]
fn identical_classes_are_called_slow_in_at_most_one_percent_of_runs() {
    let rates = rates(&CASES[28], 200);
    assert!(rates.called_slow_class <= 1.0, "{rates:?}");
}

#[test]
#[ignore = "prints a table, and takes minutes without --release"]
fn error_rates() {
    println!(
        "| Hosts | True penalty | Penalty found | Interval holds the truth | Median error, points | Blame exactly right | Healthy host blamed | `slow-class` |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for case in CASES {
        let rates = rates(case, 400);
        let of_classes = |text: String| if rates.truth_held.is_some() { text } else { String::new() };
        let columns = [
            case.name.to_owned(),
            of_classes(format!("{:.0}%", 100.0 * case.penalty)),
            of_classes(format!("{:.1}%", rates.penalised)),
            of_classes(format!("{:.1}%", rates.truth_held.unwrap_or_default())),
            of_classes(format!("{:.2}", rates.error.unwrap_or_default())),
            format!("{:.1}%", rates.blamed_rightly),
            format!("{:.1}%", rates.blamed_wrongly),
            of_classes(format!("{:.1}%", rates.called_slow_class)),
        ];
        println!("| {} |", columns.join(" | "));
        assert!(case.penalty > 0.0 || rates.penalised <= 1.0, "{}", case.name);
        assert!(!case.name.contains("alike") || rates.called_slow_class <= 1.0, "{}", case.name);
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied()
}
