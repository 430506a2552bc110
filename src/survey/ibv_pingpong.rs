//! Round trips with a stock `ibv_rc_pingpong` at the far end, in either role.
//!
//! Nothing is negotiated. Each side sends one record over TCP, the client first, and then the client says `done`.

mod mismatch;

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use fabscope_kernels::{Address, Connection, Control, Devices, Failure, Kernel, PeerResult, Spec};

use self::mismatch::Terms;
use super::agree::{Refusal, agree, check_fits};
use super::diagnose::PLAIN;
use super::rails::choose_sites;
use super::task::{settings, spec_for};
use super::{SurveyError, rows};
use crate::base::units::Bytes;
use crate::cluster::{Breakdown, EndFacts, Job, Member, Report, agent, serve, this_host_name};
use crate::model::{About, DeviceChoice, Endpoint, Host, Memory, Row, Run, Status, Tuning};

pub const PORT: u16 = 18515;
pub const ITERATIONS: u64 = 1000;
const MTU: u32 = 1024;
const RECORD_BYTES: usize = 52;
const DONE: &[u8; 5] = b"done\0";

pub enum Role {
    /// Serves one peer, who must come within the limit.
    Listen {
        address: Option<IpAddr>,
        time_limit: Duration,
    },
    Connect(String),
}

pub struct Rally {
    pub role: Role,
    pub port: u16,
    pub size: Bytes,
    pub iterations: u64,
    pub devices: DeviceChoice,
    pub tuning: Tuning,
}

impl Rally {
    /// `on_listening` is given the stock command that would connect.
    pub fn run(&self, on_listening: impl FnOnce(String)) -> Result<Run, SurveyError> {
        let hosts = vec![Host { name: this_host_name(), ..agent::describe_this_host() }];
        let no_port =
            || SurveyError("this host has no usable active port; fabscope check says why".to_owned());
        let site = choose_sites(&hosts, &self.devices).into_iter().next().ok_or_else(no_port)?;
        let tuning = Tuning { mtu: self.tuning.mtu.or(Some(MTU)), reads_in_flight: Some(1), ..self.tuning };
        let agreement =
            agree([&site, &site], PLAIN, &tuning).map_err(|refusal| SurveyError(refusal.reason))?;
        if agreement.cm {
            return Err(SurveyError(
                "ibv_rc_pingpong cannot connect through rdma_cm; use fabscope serve instead".to_owned(),
            ));
        }
        // The stock tool's payload is whatever its buffer holds, so there is nothing to verify it against.
        let link = agreement.links[0].clone();
        let spec = Spec {
            kernel: Kernel::Latency,
            cpu: tuning.cpu,
            ..spec_for(&site, PLAIN, &tuning, vec![link.clone()], self.size)
        };
        check_fits(&site, &spec, 1, Memory::Host).map_err(|refusal| SurveyError(refusal.reason))?;
        let control = Control::default();
        let mut connection = Connection::open(&mut Devices::default(), spec.clone(), &control)
            .map_err(|failure| SurveyError(failure.message))?;

        // The far end's index is not known, but like hosts number their GIDs alike.
        let gid = link.gid_index.map(|index| format!(" -g {index}")).unwrap_or_default();
        let leads = matches!(self.role, Role::Connect(_));
        let server = if leads { String::new() } else { format!(" {}", site.name()) };
        let command = format!(
            "ibv_rc_pingpong -p {} -s {} -m {} -n {}{gid}{server}",
            self.port, self.size.0, link.mtu, self.iterations
        );
        let (mut stream, peer) = self.meet(|| on_listening(command.clone()))?;
        let (peer_gid, met) = self.rally(&mut stream, &mut connection, &control).map_err(|error| {
            let hint = if leads && !gid.is_empty() {
                " Without -g, or without a route to this host, it hangs up."
            } else {
                ""
            };
            SurveyError(format!(
                "could not swap addresses with {peer}: {error}. Is {command} running there?{hint}"
            ))
        })?;
        let met = met.unwrap_or_else(|failure| PeerResult {
            outcome: Err(failure),
            round_trips: 0,
            first_message_bytes: None,
            peer_continued: false,
            cpu_pct: None,
        });
        let mut failures = Vec::from_iter(met.outcome.clone().err());
        if !failures.is_empty() {
            failures.extend(connection.take_events());
        }
        let gids = [connection.info().addresses[0].gid, peer_gid];
        let terms = Terms { size: self.size.0, mtu: link.mtu, iterations: self.iterations, gids };

        let report = Report { ends: vec![EndFacts::of(&connection)], ..Report::default() };
        let mut used = settings(&agreement, &report, [0, 1], PLAIN);
        used.gid_index[1] = None;
        let peer = Arc::new(Endpoint { host: peer, ..Endpoint::default() });
        let row = Row {
            size: Some(self.size),
            repeat: Some(1),
            settings: used.into(),
            ..Row::new(PLAIN, site.endpoint.clone(), peer)
        };
        let advice = format!("Nothing is negotiated, so the far end must run: {command}");
        let (row, note) = if let Some(mismatch) = terms.mismatch(&met, &failures) {
            let reason = format!("{mismatch}. The far end must run: {command}");
            (rows::refused(row, &Refusal { status: Status::Mismatched, reason }), advice)
        } else if let Ok(figures) = &met.outcome {
            let note = "ibv_rc_pingpong's usec/iter is a round trip: twice the mean here. Its payloads cannot be verified.";
            (rows::timed(Row { cpu_pct: [met.cpu_pct, None], ..row }, figures), note.to_owned())
        } else {
            let member = Member {
                gpu: None,
                host: site.name(),
                spec,
                peers: Vec::new(),
                drives: true,
                serves: false,
                paces: false,
            };
            let job = Job { members: vec![member], workloads: Vec::new(), flow_label: 0 };
            let breakdown = Breakdown::of(failures.into_iter().map(|failure| (0, failure)).collect());
            let why = breakdown.and_then(|breakdown| rows::explain(&job, &breakdown));
            let why = why.ok_or_else(|| SurveyError("the round trips were interrupted".to_owned()))?;
            (rows::refused(row, &why), advice)
        };
        Ok(Run {
            about: About { notes: vec![note], ..About::now() },
            hosts,
            rows: vec![Row { time: Some(SystemTime::now()), ..row }.rounded()],
            ..Run::default()
        })
    }

    fn meet(&self, on_listening: impl FnOnce()) -> Result<(TcpStream, String), SurveyError> {
        let port = self.port;
        match &self.role {
            Role::Connect(host) => (serve::connect(host, port, self.tuning.timeout)
                .map(|stream| (stream, host.clone())))
            .map_err(|error| {
                SurveyError(format!(
                    "cannot connect to {host}, port {port}: {error}. Start ibv_rc_pingpong there first."
                ))
            }),
            Role::Listen { address, time_limit } => {
                let listener = serve::listen(*address, port).map_err(|error| {
                    SurveyError(format!("cannot listen on port {port}: {error}; choose another with --port"))
                })?;
                on_listening();
                let (stream, peer) = serve::wait_for(Instant::now() + *time_limit, || listener.accept().ok())
                    .map_err(|error| SurveyError(format!("{error}; raise it with --time-limit")))?;
                Ok((stream, peer.ip().to_canonical().to_string()))
            }
        }
    }

    /// Gives the peer's GID too. The outer error is the TCP connection's, and the inner one the fabric's.
    fn rally(
        &self,
        stream: &mut TcpStream,
        connection: &mut Connection,
        control: &Control,
    ) -> io::Result<([u8; 16], Result<PeerResult, Failure>)> {
        stream.set_read_timeout(Some(self.tuning.timeout))?;
        let (own, size) = (format_record(&connection.info().addresses[0]), self.size.0 as u32);
        if let Role::Connect(_) = self.role {
            stream.write_all(&own)?;
            let peer = read_record(stream)?;
            stream.write_all(DONE)?;
            let (gid, connected) = (peer.gid, connection.connect(vec![peer], control));
            return Ok((
                gid,
                connected
                    .and_then(|()| connection.run_with_external_peer(size, self.iterations, true, control)),
            ));
        }
        let peer = read_record(stream)?;
        let gid = peer.gid;
        if let Err(failure) = connection.connect(vec![peer], control) {
            return Ok((gid, Err(failure)));
        }
        stream.write_all(&own)?;
        stream.read_exact(&mut [0; DONE.len()])?;
        Ok((gid, connection.run_with_external_peer(size, self.iterations, false, control)))
    }
}

fn format_record(own: &Address) -> Vec<u8> {
    let gid = u128::from_be_bytes(own.gid);
    format!("{:04x}:{:06x}:{:06x}:{gid:032x}\0", own.lid, own.queue_pairs[0], own.initial_psn).into_bytes()
}

fn read_record(stream: &mut impl Read) -> io::Result<Address> {
    let mut record = [0; RECORD_BYTES];
    stream.read_exact(&mut record)?;
    let parse = || {
        let text = std::str::from_utf8(&record).ok()?.strip_suffix('\0')?;
        let field = |(digits, width): (&str, usize)| {
            u128::from_str_radix(digits, 16).ok().filter(|_| digits.len() == width)
        };
        let fields: Vec<u128> = text.split(':').zip([4, 6, 6, 32]).map(field).collect::<Option<_>>()?;
        let [lid, number, packet, gid] = fields[..] else { return None };
        let (queue_pairs, initial_psn) = (vec![number as u32], packet as u32);
        Some(Address {
            lid: lid as u16,
            gid: gid.to_be_bytes(),
            queue_pairs,
            initial_psn,
            ..Address::default()
        })
    };
    parse().ok_or_else(|| io::Error::other("what it sent is not an address"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_record_is_as_the_stock_tool_writes_it() {
        let record = b"0007:00004a:0c3f21:00000000000000000000ffffc0000202\0";
        let address = read_record(&mut &record[..]).unwrap();
        assert_eq!((address.lid, address.queue_pairs[0], address.initial_psn), (7, 0x4a, 0x0c3f21));
        assert_eq!(address.gid[10..], [0xff, 0xff, 192, 0, 2, 2]);
        assert_eq!(format_record(&address), record);
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn other_text_is_no_record(text in "[0-9a-z: ]{0,60}") {
            prop_assert!(read_record(&mut text.as_bytes()).is_err());
        }
    }
}
