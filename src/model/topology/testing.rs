//! Topology builders for tests.

use super::{Cable, Graph, Node, Topology};
use crate::model::{Guid, LaneSpeed};

impl Topology {
    /// Leaves `leaf1`... with hosts `n101`... on their first ports, then `cables` to each of `spine1`...
    pub(crate) fn tree(leaves: usize, hosts: usize, spines: usize, cables: usize) -> Self {
        let mut tree = Self::default();
        for leaf in 1..=leaves {
            (1..=hosts).for_each(|host| {
                tree.attach_adapter(&format!("n{leaf}{host:02} mlx5_0"), &format!("leaf{leaf}"))
            });
            (1..=spines).for_each(|spine| {
                tree.link_switches(&format!("leaf{leaf}"), &format!("spine{spine}"), cables)
            });
        }
        tree
    }

    fn assign_address(&self, node: Node) -> Node {
        let lid = (self.switches.len() + self.adapters.len() + 1) as u16;
        node.with_lid(lid).with_guid(Guid(0x0002_c903_0000_0000 + 16 * u64::from(lid)))
    }

    /// Creates `switch` if it does not exist.
    fn find_free_port(&mut self, switch: &str) -> u8 {
        if !self.switches.iter().any(|known| known.name == switch) {
            let description = Some(format!("MF0;{switch}:MQM8700/U1"));
            self.add(self.assign_address(Node {
                description,
                device_id: Some(0xd2f0),
                ..Node::switch(switch)
            }));
        }
        let ends = self.cables.iter().flat_map(|cable| &cable.ends).filter(|end| end.node == switch);
        ends.map(|end| end.port).max().unwrap_or(0) + 1
    }

    pub(crate) fn attach_adapter(&mut self, description: &str, switch: &str) {
        let port = self.find_free_port(switch);
        let adapter = self.add(self.assign_address(Node::adapter(description, 1)));
        (adapter.port_guid, adapter.device_id) = (adapter.guid.map(|guid| Guid(guid.0 + 1)), Some(0x101b));
        self.connect((switch, port), (description, 1), 4, LaneSpeed::Hdr);
    }

    pub(crate) fn link_switches(&mut self, one: &str, other: &str, cables: usize) {
        for _ in 0..cables {
            let ports = [one, other].map(|switch| self.find_free_port(switch));
            self.connect((one, ports[0]), (other, ports[1]), 4, LaneSpeed::Hdr);
        }
    }

    /// Returns the cables between nodes whose names start with `one` and `other`.
    pub(crate) fn get_cables_mut(&mut self, one: &str, other: &str) -> impl Iterator<Item = &mut Cable> {
        let joins = move |cable: &&mut Cable| {
            cable.ends[0].node.starts_with(one) && cable.ends[1].node.starts_with(other)
        };
        self.cables.iter_mut().filter(joins)
    }

    pub(crate) fn remove_cable(&mut self, one: &str, other: &str) {
        let pulled = self.get_cables_mut(one, other).next().unwrap().clone();
        self.cables.retain(|cable| *cable != pulled);
    }

    pub(crate) fn get_node_mut(&mut self, name: &str) -> &mut Node {
        self.switches.iter_mut().chain(&mut self.adapters).find(|node| node.name == name).unwrap()
    }

    /// Fills the forwarding tables with shortest paths. The LID selects among equal-cost paths.
    pub(crate) fn with_routes(mut self) -> Self {
        let copy = self.clone();
        let graph = Graph::new(&copy);
        for (at, adapter) in copy.adapters.iter().enumerate() {
            let (plug, lid) = (graph.get_host_port(at).unwrap(), adapter.lid.unwrap());
            for switch in graph.switches() {
                let ports: Vec<u8> =
                    graph.get_egresses_towards(switch, plug.switch).map(|it| it.link.unwrap().0).collect();
                let port =
                    if switch == plug.switch { plug.port } else { ports[usize::from(lid) % ports.len()] };
                self.switches[switch.0].table.set(lid, port);
            }
        }
        self
    }
}
