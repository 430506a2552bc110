//! A job, step by step: prepare, swap addresses, connect, run each workload, close.

use fabscope_kernels::{Address, Failure, FailureKind, Transport, Workload};

use super::team::Team;
use crate::cluster::protocol::{Reply, Request};
use crate::cluster::{Breakdown, EndFacts, Job, Measured, Member, Report};

pub(super) type Connected = Result<Vec<EndFacts>, Breakdown>;

pub(super) fn run(job: &Job, connected: Connected, team: &mut Team) -> Report {
    let mut report = Report::default();
    let outcome = connected.and_then(|ends| {
        report.ends = ends;
        job.workloads
            .iter()
            .try_for_each(|workload| run_workload(job, workload, team).map(|all| report.passed.push(all)))
    });
    report.breakdown = outcome.err();
    for (end, reply) in report.ends.iter_mut().zip(team.ask_all(|_| Request::Close)) {
        if let Some(Reply::Closed(steps)) = reply {
            end.steps = steps;
        }
    }
    report
}

pub(super) fn connect(job: &Job, team: &mut Team) -> Connected {
    let replies = team.ask_all(|member| {
        let Member { spec, gpu, .. } = &job.members[member];
        Request::Prepare { spec: spec.clone(), gpu: gpu.map(str::to_owned) }
    });
    let cards =
        all_of(replies, team, |reply| if let Reply::Prepared(card) = reply { Some(card) } else { None })?;
    let address = |of: usize, towards: usize| -> Option<Address> {
        cards[of].get(job.link_between(of, towards)?).cloned()
    };
    let peers_of =
        |member: usize| job.members[member].peers.iter().filter_map(|&peer| address(peer, member)).collect();
    let replies =
        team.ask_all(|member| Request::Connect { peers: peers_of(member), flow_label: job.flow_label });
    all_of(replies, team, |reply| if let Reply::Connected(facts) = reply { Some(facts) } else { None })
}

fn all_of<T>(
    replies: Vec<Option<Reply>>,
    team: &Team,
    expected: impl Fn(Reply) -> Option<T>,
) -> Result<Vec<T>, Breakdown> {
    let (mut values, mut failures) = (Vec::new(), Vec::new());
    for (member, reply) in replies.into_iter().enumerate() {
        match reply {
            Some(Reply::Failed(own)) => failures.extend(own.into_iter().map(|failure| (member, failure))),
            reply => match reply.and_then(&expected) {
                Some(value) => values.push(value),
                None => failures.push((member, out_of_turn())),
            },
        }
    }
    verdict(team, failures).map(|()| values)
}

/// Far ends first. Unreliable traffic waits until they are polling, or their lateness would count as loss.
fn start_workload(job: &Job, workload: &Workload, team: &mut Team) -> Vec<(usize, Failure)> {
    let (near, far): (Vec<_>, Vec<_>) = job.members.iter().enumerate().partition(|(_, member)| member.drives);
    let mut failures = Vec::new();
    for (index, member) in far {
        let is_awaited = member.spec.transport != Transport::Rc;
        if is_awaited {
            team.ask(index, Request::Mark);
        }
        team.ask(index, Request::Serve { size: workload.size });
        if is_awaited && let Some((_, Some(Reply::Failed(own)))) = team.next_reply() {
            failures.extend(own.into_iter().map(|failure| (index, failure)));
        }
    }
    for (index, member) in near {
        team.ask(
            index,
            Request::Drive(Workload { size: if member.paces { 1 } else { workload.size }, ..*workload }),
        );
        if member.serves {
            team.ask(index, Request::Serve { size: workload.size });
        }
    }
    failures
}

fn run_workload(job: &Job, workload: &Workload, team: &mut Team) -> Result<Vec<Measured>, Breakdown> {
    let mut failures = start_workload(job, workload, team);
    let mut driving: Vec<bool> = job.members.iter().map(|member| member.drives).collect();
    let (mut measured, mut stopped) = (vec![Measured::default(); driving.len()], false);
    loop {
        // Damage shows only after the traffic, so it is no reason to cut the others short.
        let is_broken = failures.iter().any(|(_, failure)| failure.kind != FailureKind::Corruption);
        if !stopped && (is_broken || team.lost.is_some() || !driving.contains(&true)) {
            team.stop_all();
            stopped = true;
        }
        let Some((member, reply)) = team.next_reply() else { break };
        driving[member] = false;
        match reply {
            Some(Reply::Driven { figures, cpu_pct }) => {
                measured[member] = Measured { figures, received: 0, cpu_pct }
            }
            Some(Reply::Served { received, cpu_pct }) => {
                let own = &mut measured[member];
                // An end that drives serves only afterwards, when its clock has stopped.
                (own.received, own.cpu_pct) = (received, own.cpu_pct.or(cpu_pct));
            }
            Some(Reply::Failed(own)) => failures.extend(own.into_iter().map(|failure| (member, failure))),
            _ => failures.push((member, out_of_turn())),
        }
    }
    verdict(team, failures).map(|()| measured)
}

/// A lost agent or an interrupt explains whatever else went wrong.
fn verdict(team: &Team, failures: Vec<(usize, Failure)>) -> Result<(), Breakdown> {
    match team.lost {
        _ if team.interrupted => Err(Breakdown::Interrupted),
        Some(member) => Err(Breakdown::Lost { member }),
        None if failures.is_empty() => Ok(()),
        None => Err(Breakdown::of(failures).unwrap_or(Breakdown::Interrupted)),
    }
}

fn out_of_turn() -> Failure {
    Failure::new(FailureKind::Setup, "the agent answered out of turn")
}
