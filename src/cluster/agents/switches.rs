//! A real cluster's answers about its switches, from the stock tools that its agents run.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Agents;
use super::subnets::Subnet;
use crate::base::parallel::{lock, map_in_parallel};
use crate::cluster::protocol::{Reply, Request};
use crate::cluster::topology::{self, Fetched, Query, Switches, Tool, Unread, Why, follow_routes, has_port};
use crate::formats::topology::{Dumps, parse, parse_data_counters};
use crate::model::topology::{CountersRead, DataCounters, ForwardingTable, Node};
use crate::model::{Guid, Host, LinkLayer, Topology};

/// A switch answers management packets slowly, and the subnet manager needs it too.
const MAX_CONCURRENT_SWITCH_QUERIES: usize = 4;
const HOSTS_AT_ONCE: usize = 64;
/// For all tables, or for all hosts' neighbours. After this no more are begun.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// An agent keeps a tool's time limit itself, so this runs out only if the agent is stuck too.
const GRACE: Duration = Duration::from_secs(10);

impl Agents {
    /// Those of the hosts that have the tool. All are asked at once.
    pub(super) fn having<'a>(&self, tool: Tool, hosts: Vec<&'a Host>) -> Vec<&'a Host> {
        let mut team = self.team(hosts.iter().map(|host| host.name.as_str()), self.reading_limit);
        let has_it =
            |reply: &Option<Reply>| matches!(reply, Some(Reply::Tools(tools)) if tools.contains(&tool));
        let replies = team.ask_all(|_| Request::ListTools);
        hosts.into_iter().zip(replies).filter(|(_, reply)| has_it(reply)).map(|(host, _)| host).collect()
    }

    pub(super) fn run_tool(&self, host: &str, query: Query) -> Result<String, Unread> {
        let tool = query.tool();
        let ask = || {
            let mut team = self.team([host].into_iter(), tool.time_limit() + GRACE);
            team.ask(0, Request::RunTool(query));
            team.next_reply()?.1
        };
        let outcome = match (!self.interrupt.is_raised()).then(ask).flatten() {
            Some(Reply::ToolRan(outcome)) => outcome,
            _ => Err(Why::Stopped),
        };
        outcome.map_err(|why| Unread { tool, host: Some(host.to_owned()), why })
    }

    fn run_tool_in_time(&self, host: &str, query: Query, started: Instant) -> Result<String, Unread> {
        if started.elapsed() > TIME_LIMIT {
            return Err(Unread { tool: query.tool(), host: None, why: Why::TimedOut(TIME_LIMIT) });
        }
        self.run_tool(host, query)
    }

    fn read_errors(&self, subnets: &[&Subnet]) -> Vec<Result<(String, Instant), Unread>> {
        map_in_parallel(subnets, subnets.len(), |subnet| {
            let started = Instant::now();
            self.run_tool(&subnet.host, Query::Errors(subnet.via.clone())).map(|output| (output, started))
        })
    }

    fn read_table(
        &self,
        subnet: &Subnet,
        switch: &Node,
        lids: [u16; 2],
        started: Instant,
    ) -> Result<ForwardingTable, Unread> {
        let incomplete = || incomplete(Tool::Ibroute, &subnet.host);
        let query =
            Query::Table { via: subnet.via.clone(), switch_lid: switch.lid.ok_or_else(incomplete)?, lids };
        let output = self.run_tool_in_time(&subnet.host, query, started)?;
        // When the switch stops answering, the tool leaves out its last line and still reports success.
        let whole = parse(&output, &subnet.host).ok().filter(|_| output.contains("lids dumped"));
        let (read, _) = whole.ok_or_else(incomplete)?;
        // The LID may have gone to another switch since the cabling was read.
        let own = read.switches.into_iter().find(|found| found.guid == switch.guid);
        own.map(|found| found.table).ok_or_else(incomplete)
    }
}

/// By the GUID of a switch.
fn index_subnets(subnets: &[Subnet]) -> HashMap<Guid, &Subnet> {
    subnets
        .iter()
        .flat_map(|subnet| {
            subnet.cabling.switches.iter().filter_map(move |switch| Some((switch.guid?, subnet)))
        })
        .collect()
}

fn incomplete(tool: Tool, host: &str) -> Unread {
    Unread { tool, host: Some(host.to_owned()), why: Why::Incomplete }
}

/// Gives the subnet's switches in `topology` the counters of one reading, or of two, and says how far those reach.
fn add_counters(
    topology: &mut Topology,
    subnet: &Subnet,
    readings: &[&(String, Instant)],
) -> Result<CountersRead, Unread> {
    let mut dumps = Dumps::default();
    dumps.add(subnet.cabling.clone());
    if let [(_, first), (_, second)] = readings {
        dumps.seconds = Some(second.duration_since(*first).as_secs_f64());
    }
    for (output, _) in readings {
        dumps
            .parse(output, &subnet.host, &subnet.host)
            .map_err(|_| incomplete(Tool::Ibqueryerrors, &subnet.host))?;
    }
    let (read, _) = dumps.finish();
    let mut counters: HashMap<_, _> =
        read.switches.into_iter().map(|switch| (switch.guid, switch.counters)).collect();
    for switch in &mut topology.switches {
        if let Some(own) = counters.remove(&switch.guid) {
            switch.counters = own;
        }
    }
    topology.counters_read = topology.counters_read.max(CountersRead::Once);
    Ok(read.counters_read)
}

impl Switches for Agents {
    fn cabling(&self, hosts: &[Host]) -> Fetched {
        let (mut subnets, mut unread) = self.discover(hosts);
        let mut dumps = Dumps::default();
        for subnet in &subnets {
            dumps.add(subnet.cabling.clone());
            if subnet.cabling.switches.iter().any(|switch| switch.partly_known) {
                unread.push(incomplete(Tool::Ibnetdiscover, &subnet.host));
            }
        }
        let (mut topology, _) = dumps.finish();
        subnets.retain(|subnet| !subnet.cabling.switches.is_empty());
        for (index, reading) in self.read_errors(&Vec::from_iter(&subnets)).into_iter().enumerate() {
            match reading
                .and_then(|first| add_counters(&mut topology, &subnets[index], &[&first]).map(|_| first))
            {
                Ok(first) => subnets[index].first_reading = Some(first),
                Err(cause) => unread.push(cause),
            }
        }
        *lock(&self.subnets) = subnets;
        Fetched { topology, unread }
    }

    fn routes(&self, mut topology: Topology, ports: &[Guid]) -> Fetched {
        let (subnets, unread, started) = (lock(&self.subnets), Mutex::new(Vec::new()), Instant::now());
        let subnet_of = index_subnets(&subnets);
        let table = |switch: &Node, lids| {
            let table = self.read_table(subnet_of.get(&switch.guid?)?, switch, lids, started);
            table.map_err(|cause| lock(&unread).push(cause)).ok()
        };
        follow_routes(&mut topology, ports, |switches, lids| {
            map_in_parallel(switches, MAX_CONCURRENT_SWITCH_QUERIES, |switch| {
                table(switch, lids).unwrap_or_default()
            })
        });
        Fetched { topology, unread: std::mem::take(&mut lock(&unread)) }
    }

    fn second_reading(&self, mut topology: Topology) -> Fetched {
        let subnets = lock(&self.subnets);
        let (read, firsts): (Vec<_>, Vec<_>) =
            subnets.iter().filter_map(|subnet| Some((subnet, subnet.first_reading.as_ref()?))).unzip();
        let outcomes = itertools::izip!(&read, firsts, self.read_errors(&read))
            .map(|(subnet, first, second)| add_counters(&mut topology, subnet, &[first, &second?]));
        let (extents, unread): (Vec<_>, Vec<_>) = outcomes.partition_result();
        if !extents.is_empty() {
            let is_whole =
                extents.len() == subnets.len() && extents.iter().all(|it| *it == CountersRead::Twice);
            topology.counters_read = if is_whole { CountersRead::Twice } else { CountersRead::SomeTwice };
        }
        Fetched { topology, unread }
    }

    fn read_data_counters(&self, ports: &[(&Node, Vec<u8>)]) -> Vec<Result<DataCounters, Unread>> {
        let subnets = lock(&self.subnets);
        let subnet_of = index_subnets(&subnets);
        map_in_parallel(ports, MAX_CONCURRENT_SWITCH_QUERIES, |(switch, ports)| {
            let address = switch.guid.and_then(|guid| subnet_of.get(&guid)).zip(switch.lid);
            let (subnet, switch_lid) =
                address.ok_or(Unread { tool: Tool::Perfquery, host: None, why: Why::Incomplete })?;
            let query = Query::Data { via: subnet.via.clone(), switch_lid, ports: ports.clone() };
            let counters = parse_data_counters(&self.run_tool(&subnet.host, query)?);
            if counters.len() == ports.len() {
                Ok(counters)
            } else {
                Err(incomplete(Tool::Perfquery, &subnet.host))
            }
        })
    }

    fn slurm_topology(&self) -> Topology {
        topology::slurm_topology()
    }

    fn neighbours(&self, hosts: &[Host]) -> Fetched {
        let on_ethernet = hosts.iter().filter(|host| has_port(host, LinkLayer::Ethernet)).collect();
        let (able, started) = (self.having(Tool::Lldpctl, on_ethernet), Instant::now());
        let outputs = map_in_parallel(&able, HOSTS_AT_ONCE, |host| {
            self.run_tool_in_time(&host.name, Query::Neighbours, started)
        });
        let (mut dumps, mut unread) = (Dumps::default(), Vec::new());
        for (Host { name, .. }, output) in able.iter().zip(outputs) {
            let parse = |output: String| {
                dumps.parse(&output, name, name).map_err(|_| incomplete(Tool::Lldpctl, name))
            };
            unread.extend(output.and_then(parse).err());
        }
        let (topology, _) = dumps.finish();
        if topology.is_empty() && unread.is_empty() {
            let why = if able.is_empty() { Why::Missing } else { Why::Incomplete };
            unread.push(Unread { tool: Tool::Lldpctl, host: None, why });
        }
        Fetched { topology, unread }
    }
}
