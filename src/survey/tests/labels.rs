use super::*;
use crate::model::{Status, Test};

fn routed(fault: &str) -> String {
    tree(3, 2, "Ethernet", &format!("routing = 'ecmp'\nspines = 4\n{fault}"))
}

#[test]
fn on_roce_each_repeat_of_a_pair_has_a_label_of_its_own() {
    let run = Setting::default().diagnose(&routed(""));
    assert!(
        run.rows
            .iter()
            .all(|row| row.settings.flow_label.is_some_and(|it| (1..=MAX_FLOW_LABEL).contains(&it)))
    );
    assert!(survey(&run).map(|row| (ends(row), row.spec, row.settings.flow_label)).all_unique());

    let run = Setting { flow_label: Some(7), ..Setting::default() }.diagnose(&routed(""));
    assert!(run.rows.iter().all(|row| row.settings.flow_label == Some(7)));
    let run = Setting { flow_label: Some(7), ..Setting::default() }.diagnose(&tree(2, 2, "InfiniBand", ""));
    assert!(run.rows.iter().all(|row| row.settings.flow_label.is_none()));
}

#[test]
fn one_slow_route_of_four_is_met_several_times_whether_or_not_the_switches_are_known() {
    let text = routed("[[cables]]\nat = 'leaf2:23'\nbandwidth = 0.1");
    let forget: fn(&mut Run) = |run| run.topology = Default::default();
    for forget in [None, Some(forget)] {
        let run = Setting { forget, ..Setting::default() }.diagnose(&text);
        let slow = survey(&run).filter(|row| row.bandwidth_gbps.is_some_and(|gbps| gbps < 15.0));
        assert!(slow.filter(|row| ends(row)[0] / 2 == 1).count() >= 3);
    }
}

#[test]
fn a_dead_route_costs_a_pair_only_the_labels_that_take_it() {
    let run = Setting::default().diagnose(&routed("[[cables]]\nat = 'leaf2:23'\nfault = 'drops'"));
    let pair = |row: &Row| crate::base::groups::unordered(ends(row));
    let failed = run.rows.iter().filter(|row| row.status.is_pair_fault()).collect_vec();
    assert!(failed.iter().any(|row| row.phase == Phase::Probe));
    for failure in failed {
        let passed = || run.rows.iter().filter(|row| pair(row) == pair(failure) && row.status == Status::Ok);
        assert!(passed().any(|row| row.spec.test == Test::Bw && row.phase == Phase::Survey));
        assert!(passed().all(|row| row.settings.flow_label != failure.settings.flow_label), "{failure:?}");
    }
}

#[test]
fn a_dead_host_is_tried_on_other_labels_with_only_a_few_partners() {
    let run = Setting::default().diagnose(&routed("[[paths]]\nbetween = ['n1', 'n[2-6]']\nfault = 'drops'"));
    let failed = run.rows.iter().filter(|row| row.status.is_pair_fault());
    assert!(failed.clone().all(|row| row.phase == Phase::Probe));
    let labels = failed.map(|row| (ends(row).into_iter().max(), row.settings.flow_label)).unique();
    assert_eq!(
        labels.counts_by(|(partner, _)| partner).into_values().sorted().collect_vec(),
        [1, 1, 1, 4, 4]
    );
}
