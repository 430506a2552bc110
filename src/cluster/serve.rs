//! A one-time agent on a TCP port, for two hosts with no ssh between them.

use std::fmt;
use std::io::{self, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::thread;
use std::time::{Duration, Instant};

use super::gate::{Gate, SECRET_DIGITS, new_secret};
use super::protocol::ONLY_AGENT;
use super::{agent, this_host_name};

pub const SCHEME: &str = "fabscope://";
pub(super) const ACCEPT_INTERVAL: Duration = Duration::from_millis(20);

/// `fabscope://TOKEN@HOST:PORT`
#[derive(Clone, Debug, PartialEq)]
pub struct ServedAddress {
    token: String,
    host: String,
    port: u16,
}

impl ServedAddress {
    pub fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub(super) fn connect(&self, limit: Duration) -> io::Result<TcpStream> {
        let mut stream = connect(self.name(), self.port, limit)?;
        stream.write_all(self.token.as_bytes()).map(|()| stream)
    }
}

impl fmt::Display for ServedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}@{}:{}", self.token, self.host, self.port)
    }
}

impl FromStr for ServedAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || {
            let (token, place) = text.strip_prefix(SCHEME)?.split_once('@')?;
            let (host, port) = place.rsplit_once(':')?;
            let is_token =
                token.len() == SECRET_DIGITS && token.bytes().all(|digit| digit.is_ascii_hexdigit());
            let is_host =
                !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
            (is_token && is_host).then_some(Self {
                token: token.to_owned(),
                host: host.to_owned(),
                port: port.parse().ok()?,
            })
        };
        parts().ok_or(format!(
            "the address is not of the form {SCHEME}TOKEN@HOST:PORT; paste the whole line that serve printed"
        ))
    }
}

/// Tries each of the host's addresses.
pub(crate) fn connect(host: &str, port: u16, limit: Duration) -> io::Result<TcpStream> {
    let mut last = Err(io::Error::other("the name has no address"));
    for address in (host, port).to_socket_addrs()? {
        last = last.or_else(|_| TcpStream::connect_timeout(&address, limit));
    }
    last.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
}

/// On every address of the host, unless one is given. It does not block.
pub(crate) fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let everywhere = vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let choices: Vec<SocketAddr> =
        address.map_or(everywhere, |address| vec![address]).into_iter().map(|ip| (ip, port).into()).collect();
    let listener = TcpListener::bind(&choices[..])?;
    // A whole cluster may call at once, so the queue is as long as the kernel allows.
    rustix::net::listen(&listener, i32::MAX)?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// Calls `attempt` until it gives something.
pub(crate) fn wait_for<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> io::Result<T> {
    while Instant::now() < deadline {
        match attempt() {
            Some(found) => return Ok(found),
            None => thread::sleep(ACCEPT_INTERVAL),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "nobody connected within the time limit"))
}

pub struct Server {
    listener: TcpListener,
    address: ServedAddress,
}

impl Server {
    pub fn bind(address: Option<IpAddr>, port: u16) -> io::Result<Self> {
        let listener = listen(address, port)?;
        let host = match address.filter(|address| !address.is_unspecified()) {
            Some(IpAddr::V6(address)) => format!("[{address}]"),
            Some(address) => address.to_string(),
            None => this_host_name(),
        };
        let token = new_secret()?;
        Ok(Self { address: ServedAddress { token, host, port: listener.local_addr()?.port() }, listener })
    }

    pub fn address(&self) -> &ServedAddress {
        &self.address
    }

    /// Waits for the first caller with the token, closes the port, and serves that caller alone.
    pub fn serve(self, time_limit: Duration, on_connect: impl FnOnce(SocketAddr)) -> io::Result<()> {
        let deadline = Instant::now() + time_limit;
        let stream = self.accept_token(deadline)?;
        on_connect(stream.peer_addr()?);
        let timed = stream.try_clone()?;
        thread::Builder::new().spawn(move || {
            thread::sleep(deadline.saturating_duration_since(Instant::now()));
            timed.shutdown(Shutdown::Both)
        })?;
        agent::run(ONLY_AGENT, BufReader::new(stream.try_clone()?), stream)?;
        if Instant::now() < deadline {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::TimedOut, "the time limit ended the run"))
        }
    }

    fn accept_token(self, deadline: Instant) -> io::Result<TcpStream> {
        let mut gate = Gate::new(self.listener, &self.address.token, 0, 1);
        wait_for(deadline, || gate.admit().into_iter().next()).map(|(_, stream)| stream)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn an_address_reads_back_and_a_cut_one_is_refused() {
        let text = format!("fabscope://{}@[2001:db8::1]:4000", "0f".repeat(16));
        let address: ServedAddress = text.parse().unwrap();
        assert_eq!((address.name(), address.to_string()), ("2001:db8::1", text.clone()));
        for cut in [&text[..text.len() - 5], &text.replacen("0f", "", 1), &text.replace("db8", "$(x)")] {
            assert!(cut.parse::<ServedAddress>().is_err(), "{cut}");
        }
    }

    #[test]
    fn only_the_token_gets_in_and_only_once() {
        let server = Server::bind(Some(Ipv4Addr::LOCALHOST.into()), 0).unwrap();
        let (address, limit) = (server.address().clone(), Duration::from_mins(1));
        let _silent = connect("127.0.0.1", address.port, limit).unwrap();
        let mut guess =
            ServedAddress { token: "0".repeat(SECRET_DIGITS), ..address.clone() }.connect(limit).unwrap();
        let right = address.connect(limit).unwrap();
        let accepted = server.accept_token(Instant::now() + limit).unwrap();
        assert_eq!(accepted.peer_addr().unwrap(), right.local_addr().unwrap());
        assert_eq!(guess.read(&mut [0]).unwrap_or(0), 0);
    }
}
