//! The physical layer of hosts' ports: bit error rates and optical power.

use super::counters::has_flapped;
use super::{Rule, rule};
use crate::base::groups::grouped;
use crate::base::stats::median;
use crate::base::text::shell_word;
use crate::checks::NotChecked;
use crate::checks::builder::Notes;
use crate::checks::error_limits::{
    UNCORRECTED_BER_LIMITS, Violation, assess_bit_errors, assess_errors, assess_light,
};
use crate::checks::fleet::Fleet;
use crate::checks::link::Link;
use crate::checks::needs::Need;
use crate::model::statistics::{CORRECTED_BITS, UNCORRECTED_SYMBOLS};
use crate::model::{Family, FindingId, PhyReading, Severity};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::BitErrors, &[Need::BitErrorRates], check_bit_errors),
    rule(FindingId::WeakLight, &[Need::Module], check_light),
];

pub(in crate::checks) const BIT_ERROR_FIX: &str =
    "Clean both connectors and reseat the cable. If the rate stays, replace the cable or transceiver";
pub(in crate::checks) const LIGHT_FIX: &str = "Check that the far port is enabled, and clean both connectors. If the power stays, replace the fiber and then the far transceiver";
/// No event in a reading excludes, with 95% confidence, a mean of this many.
const DETECTABLE_COUNT: f64 = 3.0;

fn count_bits(link: Link) -> Option<f64> {
    link.port.count_line_bits(link.host.counter_interval_s?)
}

/// The rates between the two readings of the counters, or else those that a tool reported.
fn estimate_rates(link: Link) -> PhyReading {
    let mut phy = link.port.phy.clone();
    // Training causes errors by itself.
    if let Some(bit_count) = count_bits(link).filter(|_| !has_flapped(link)) {
        let uncorrected_count = link.port.get_counter_delta(UNCORRECTED_SYMBOLS);
        let significant_count = uncorrected_count
            .filter(|&count| assess_errors(count, link.host.counter_interval_s) > Severity::Info);
        let to_rate = |count: u64| count as f64 / bit_count;
        phy.update(PhyReading {
            raw_ber: link.port.get_counter_delta(CORRECTED_BITS).map(to_rate),
            symbol_ber: significant_count.map(to_rate),
            ..PhyReading::default()
        });
    }
    phy
}

fn add_violation(notes: &mut Notes, link: Link, violation: Violation, fix: &str) {
    let Violation { severity, problem, measured, expected } = violation;
    let command = match link.adapter.family {
        Some(Family::Mlx5) => format!("mlxlink -d {} -m -c", shell_word(&link.adapter.name)),
        _ => format!("ethtool -m {}", shell_word(link.interface())),
    };
    let source = if link.port.phy.is_empty() { "the driver's PHY counters" } else { "the tool's output" };
    notes
        .add(severity, link, problem)
        .saw(measured, source, expected)
        .fix(format!("{fix}; `{command}` shows the module."));
}

fn check_bit_errors<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let rates = fleet.links().map(|link| (link, estimate_rates(link))).filter(|(_, phy)| phy.has_ber());
    // The raw rate depends on the modulation, and so on the speed of a lane.
    for (_, peers) in grouped(rates, |(link, _)| (link.class(), link.port.speed)) {
        let typical = median(peers.iter().filter_map(|(_, phy)| phy.raw_ber)).filter(|_| peers.len() >= 3);
        for (link, phy) in &peers {
            if let Some(violation) = assess_bit_errors(phy, typical) {
                add_violation(notes, *link, violation, BIT_ERROR_FIX);
            }
        }
    }
}

fn check_light<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for link in fleet.members.iter().flat_map(|member| Link::all_of(member.host)) {
        if let Some(violation) = assess_light(&link.port.phy) {
            add_violation(notes, link, violation, LIGHT_FIX);
        }
    }
}

/// A short reading can show a bad link and cannot clear one, so this states the rate that it could detect.
pub(in crate::checks) fn describe_detection_limit(fleet: &Fleet) -> Option<NotChecked> {
    let read = fleet.links().filter(|link| link.port.get_counter_delta(UNCORRECTED_SYMBOLS).is_some());
    let detectable_ber = DETECTABLE_COUNT / read.filter_map(count_bits).reduce(f64::min)?;
    let limit = UNCORRECTED_BER_LIMITS[0];
    (detectable_ber > limit).then(|| NotChecked {
        id: FindingId::BitErrors.name(),
        hosts: Vec::new(),
        reason: format!(
            "the reading could detect uncorrected errors from a rate of {detectable_ber:.0e}, and the limit is {limit:.0e}; \
             `diagnose --soak` reads for longer"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing::*;

    fn create_cluster() -> Cluster {
        let hosts = infiniband(4).hosts(|host| host.counter_interval_s = Some(1.0));
        hosts.ports(rising(CORRECTED_BITS, 50)).ports(rising(UNCORRECTED_SYMBOLS, 0))
    }

    #[test]
    fn a_short_reading_states_its_detection_limit() {
        let found = create_cluster().finds([]);
        assert!(found.not_checked.iter().any(|check| check.reason.contains("from a rate of 5e-11")));
    }

    #[test]
    fn a_high_raw_rate_is_reported_unless_the_link_retrained() {
        let create_marginal = || create_cluster().port(3, rising(CORRECTED_BITS, 5_800_000));
        create_marginal().finds(["warning bit-errors n3"]).says("1.0e-4");
        create_marginal().port(3, rising("link_downed", 1)).finds(["error link-flapping n3"]);
    }

    #[test]
    fn power_is_compared_with_the_limits_of_the_module() {
        let set_power = |dbm| {
            move |port: &mut Port| {
                (port.phy.rx_power_dbm, port.phy.rx_power_limits_dbm) = (vec![0.0, dbm], Some([-8.0, 4.0]))
            }
        };
        infiniband(2)
            .port(1, set_power(-7.9))
            .port(2, set_power(-9.0))
            .finds(["warning weak-light n2"])
            .says("lane 2");
    }
}
