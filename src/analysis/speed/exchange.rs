//! `alltoall`: who holds an exchange up, and a mixed set of hosts against each class alone.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::classes::select_penalty_id;
use crate::analysis::AnalysisResult;
use crate::analysis::draft::{DraftFinding, Evidence};
use crate::analysis::figures::{Exchange, Straggler, Verdict};
use crate::analysis::localization::parameters::MIN_EFFECT_PCT;
use crate::analysis::stats::{Estimate, apply_holm, select_most_significant};
use crate::base::groups::sorted_groups;
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{
    EndpointId, Fact, Mode, Row, RunIndex, Sample, SampleSet, Settings, SizeRange, Status, Test, Traffic,
};

const TIME: Metric = Metric::Latency;

#[derive(Clone)]
pub(crate) struct MixedExchange {
    pub traffic: Traffic,
    /// Its conclusion is yet to be worded.
    pub exchange: Exchange,
    pub shares_cores: bool,
    estimate: Option<Estimate>,
    ends: BTreeSet<EndpointId>,
}

pub(super) fn analyze(index: &RunIndex, result: &mut AnalysisResult) {
    let sets = || index.sets.iter().filter(|set| set.spec.test == Test::Alltoall);
    // All senders of an incast have the time of its receiver.
    result.stragglers =
        sets().filter(|set| set.spec.mode != Some(Mode::Incast)).flat_map(find_stragglers).collect();

    let compared = sets().filter(|set| set.host_set.is_some_and(|name| name != Settings::ALL_HOSTS));
    let alike = sorted_groups(compared, |set| (set.spec, set.size));
    let mut all = alike.filter_map(|sets| compare_sets(index, &sets)).collect_vec();
    let p_values = all.iter().map(|mixed| mixed.exchange.p_value).collect_vec();
    for (MixedExchange { exchange, .. }, is_significant) in
        all.iter_mut().zip(apply_holm(&p_values, index.config.alpha()))
    {
        // Each set is one choice of hosts, so it is held to what one host is.
        let is_large = exchange.effect_pct >= index.config.threshold_pct.max(MIN_EFFECT_PCT);
        exchange.verdict = match exchange.interval_pct {
            None => Verdict::NotATest,
            Some(_) if is_large && is_significant => Verdict::Worse,
            Some(_) if is_large => Verdict::Inconclusive,
            Some(_) => Verdict::NoDifference,
        };
    }
    let sweeps = sorted_groups(&all, |mixed| (mixed.traffic.sweep(), mixed.exchange.ranks));
    result.findings.extend(sweeps.filter_map(|sweep| build_finding(index, &sweep)));
    result.exchanges = all;
}

fn find_stragglers(set: &SampleSet) -> Vec<Straggler> {
    let passed = set.samples.iter().map(|sample| sample.row).filter(|row| row.status == Status::Ok);
    let of_host = |rows: Vec<&Row>| {
        Some((rows[0].source.host.clone(), median(rows.iter().filter_map(|row| row.latency_us))?))
    };
    let times = sorted_groups(passed, |row| &row.source.host).filter_map(of_host).collect_vec();
    let typical = median(times.iter().map(|(_, time)| *time)).filter(|typical| *typical > 0.0);
    let straggler = |(host, time): (String, f64)| {
        let (effect_pct, host_set) = (100.0 * (time / typical? - 1.0), set.host_set.map(str::to_owned));
        (effect_pct >= MIN_EFFECT_PCT).then_some(Straggler {
            host,
            spec: set.spec,
            size_bytes: set.size,
            host_set,
            effect_pct,
        })
    };
    times.into_iter().filter_map(straggler).collect()
}

/// By repeat, the cost of the slowest source, since an exchange ends with it. `None` if any row has no time.
fn compute_repeat_costs(set: &SampleSet) -> Option<Vec<f64>> {
    let cost = |sample: &Sample| {
        TIME.to_log_cost(sample.row.latency_us.filter(|_| sample.row.status == Status::Ok)?)
    };
    let slowest = |repeat: Vec<&Sample>| {
        repeat.into_iter().try_fold(f64::MIN, |worst, sample| Some(worst.max(cost(sample)?)))
    };
    sorted_groups(&set.samples, |sample| sample.row.repeat).map(slowest).collect()
}

fn compare_sets(index: &RunIndex, sets: &[&SampleSet]) -> Option<MixedExchange> {
    // Without every class's own time, the slowest is not known.
    let mut alone: Vec<_> =
        sets.iter().map(|set| Some((set.host_set?, compute_repeat_costs(set)?))).collect::<Option<_>>()?;
    let (_, mixed) = alone.remove(alone.iter().position(|(name, _)| *name == Settings::MIXED_HOSTS)?);
    let typical = |costs: &[f64]| median(costs.iter().copied()).unwrap_or_default();
    alone.sort_by(|a, b| typical(&a.1).total_cmp(&typical(&b.1)));
    let (_, slowest) = alone.last().filter(|_| alone.len() > 1)?;

    let ends = |set: &SampleSet| set.samples.iter().flat_map(|sample| sample.pair).collect_vec();
    let boot_ids: HashMap<_, _> =
        index.run.hosts.iter().filter_map(|host| Some((&host.name, host.boot_id.as_ref()?))).collect();
    let shares_cores = sets
        .iter()
        .any(|set| !index.get_hosts(ends(set)).iter().filter_map(|host| boot_ids.get(host)).all_unique());
    let estimate = Estimate::from_means(slowest, &mixed).filter(|_| !shares_cores);
    let exchange = Exchange {
        size_bytes: sets[0].size,
        ranks: sets[0].samples[0].row.settings.ranks,
        alone_us: alone
            .iter()
            .map(|(class, costs)| ((*class).to_owned(), TIME.to_value(typical(costs))))
            .collect(),
        mixed_us: TIME.to_value(typical(&mixed)),
        effect_pct: TIME
            .to_percent(estimate.map_or(typical(&mixed) - typical(slowest), |estimate| estimate.residual)),
        interval_pct: estimate.and_then(|estimate| estimate.interval_pct(TIME, index.config.confidence_pct)),
        p_value: estimate.map(Estimate::p_value),
        verdict: Verdict::NotATest,
        conclusion: String::new(),
    };
    // Sets of unequal size take unequal times.
    let is_fair =
        sets.iter().flat_map(|set| &set.samples).map(|sample| sample.row.settings.ranks).all_equal();
    let ends = sets.iter().flat_map(|set| ends(set)).collect();
    is_fair.then_some(MixedExchange {
        traffic: sets[0].get_traffic(TIME),
        exchange,
        shares_cores,
        estimate,
        ends,
    })
}

fn build_finding<'a>(index: &RunIndex, sweep: &[&MixedExchange]) -> Option<DraftFinding<'a>> {
    let worse = || sweep.iter().copied().filter(|mixed| mixed.exchange.verdict == Verdict::Worse);
    let (mixed, estimate) =
        select_most_significant(worse().filter_map(|mixed| Some((mixed, mixed.estimate?))))?;
    let ends = || mixed.ends.iter().copied();
    let fact = Fact {
        sizes: SizeRange::new(worse().map(|it| it.traffic), sweep.iter().map(|it| it.traffic)),
        classes: mixed.exchange.alone_us.iter().map(|(class, _)| class.clone()).collect(),
        ..estimate.build_fact(
            select_penalty_id(ends().map(|id| index.get_endpoint(id))),
            index,
            ends(),
            mixed.traffic,
        )
    };
    Some(DraftFinding::new(fact, Evidence::Exchange(mixed.clone())).with_examples([ends().collect_vec()]))
}
