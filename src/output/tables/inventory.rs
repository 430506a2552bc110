//! The adapters that took part, by class and one by one.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cell, Column, Summary, Table, Tone};
use crate::base::groups::if_any;
use crate::base::prose::hosts_within;
use crate::model::{Adapter, Endpoint, Host, Port};

const MAX_PORT_LINES: usize = 40;
/// A class with more values than this in a column has their number instead.
const MAX_VALUES: usize = 3;

impl Summary<'_> {
    /// The classes with their host lists.
    pub fn classes(&self) -> Option<Table> {
        let (measured, others) = (
            self.index.endpoints.iter().map(|end| &*end.endpoint),
            self.unmeasured().flat_map(endpoints).collect::<Vec<_>>(),
        );
        let mut classes = BTreeMap::<String, Vec<&Endpoint>>::new();
        for endpoint in measured.chain(&others) {
            classes.entry(self.index.config.by.get_class(endpoint)).or_default().push(endpoint);
        }
        let columns = vec![
            Column::words("class"),
            Column::words("vendor"),
            Column::words("firmware"),
            Column::figures("hosts", ""),
            Column::words("names"),
        ];
        let rows = classes.into_iter().map(|(class, endpoints)| {
            let hosts: BTreeSet<_> =
                endpoints.iter().map(|end| &end.host).filter(|host| !host.is_empty()).collect();
            let vendors =
                endpoints.iter().filter_map(|end| end.vendor.as_deref()).filter(|vendor| *vendor != class);
            vec![
                class.as_str().into(),
                distinct(vendors),
                distinct(endpoints.iter().filter_map(|end| end.firmware.as_deref())),
                (!hosts.is_empty()).then(|| hosts.len().to_string()).into(),
                names(hosts),
            ]
        });
        // Labels alone, as pastes have, are in every other table already.
        Some(Table::new("Classes", columns, rows)).filter(|table| table.columns.len() > 1)
    }

    fn unmeasured(&self) -> impl Iterator<Item = &Host> {
        let measured: BTreeSet<_> =
            self.index.endpoints.iter().map(|end| end.endpoint.host.as_str()).collect();
        self.index.run.hosts.iter().filter(move |host| !measured.contains(host.name.as_str()))
    }

    /// The ports that were measured, and the fastest of each other host, with their classes.
    pub(crate) fn main_endpoints(&self) -> impl Iterator<Item = (String, Endpoint)> {
        let others = self
            .unmeasured()
            .filter_map(|host| host.fastest_port().map(|(card, port)| host.build_endpoint(card, port)));
        let all = self.index.endpoints.iter().map(|end| Endpoint::clone(&end.endpoint)).chain(others);
        all.map(|endpoint| (self.index.config.by.get_class(&endpoint), endpoint))
    }

    /// Every port of the inventory, with the hosts on which it is alike folded into one line.
    pub fn ports(&self) -> Option<Table> {
        let mut alike = BTreeMap::<_, Vec<&str>>::new();
        for host in &self.index.run.hosts {
            for adapter in &host.adapters {
                for port in &adapter.ports {
                    alike.entry((describe(adapter, port), port.is_active())).or_default().push(&host.name);
                }
            }
        }
        let columns = vec![
            Column::words("port"),
            Column::words("model"),
            Column::words("state"),
            Column::words("link"),
            Column::figures("Gb/s", ""),
            Column::figures("MTU", ""),
            Column::words("hosts"),
        ];
        let rows = alike.into_iter().map(|((texts, is_active), hosts)| {
            let mut row: Vec<Cell> = texts.into_iter().map(Cell::from).collect();
            row[2].tone = if is_active { Tone::Good } else { Tone::Plain };
            row.push(names(hosts.into_iter().filter(|host| !host.is_empty())));
            row
        });
        Table::new("Ports", columns, rows).cut_to(MAX_PORT_LINES).if_filled()
    }
}

fn endpoints(host: &Host) -> impl Iterator<Item = Endpoint> {
    let cards =
        host.adapters.iter().filter(|adapter| !host.is_nvlink_bridge(adapter) && !host.is_smi(adapter));
    cards.filter_map(|adapter| {
        let port = adapter.default_port().or(adapter.ports.first())?;
        Some(host.build_endpoint(adapter, port))
    })
}

fn describe(adapter: &Adapter, port: &Port) -> [String; 6] {
    fn known(value: Option<impl ToString>) -> String {
        value.map_or("?".to_owned(), |value| value.to_string())
    }
    [
        format!("{}:{}", adapter.name, port.port),
        known(adapter.model.as_ref().or(adapter.vendor.as_ref())),
        known(port.state),
        known(port.link_layer),
        known(port.rate_gbps),
        known(port.active_mtu),
    ]
}

fn distinct<'a>(values: impl Iterator<Item = &'a str>) -> Cell {
    let values: Vec<_> = values.collect::<BTreeSet<_>>().into_iter().collect();
    if values.len() > MAX_VALUES { format!("{} different", values.len()) } else { values.join(", ") }.into()
}

fn names(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Cell {
    if_any(hosts.into_iter().collect()).map(|hosts| hosts_within(&hosts, 100)).into()
}
