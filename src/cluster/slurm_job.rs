//! A job's hosts and logs, as Slurm knows them.

use std::path::PathBuf;

use itertools::Itertools;

use super::topology::scontrol;

#[derive(Debug, PartialEq)]
pub(crate) struct SlurmJob {
    /// A host list.
    pub hosts: String,
    /// Its standard output and standard error.
    pub logs: Vec<PathBuf>,
}

/// `None` unless `scontrol` knows one such job that has started.
pub(crate) fn find_job(id: &str) -> Option<SlurmJob> {
    parse_job(&scontrol(&["show", "job", id])?)
}

fn parse_job(text: &str) -> Option<SlurmJob> {
    let list_values = |key: &'static str| text.lines().filter_map(move |line| line.trim().strip_prefix(key));
    let hosts =
        list_values("NodeList=").exactly_one().ok().filter(|hosts| !["", "(null)"].contains(hosts))?;
    let logs =
        list_values("StdOut=").chain(list_values("StdErr=")).filter(|path| !["", "/dev/null"].contains(path));
    Some(SlurmJob { hosts: hosts.to_owned(), logs: logs.unique().map(PathBuf::from).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_hosts_once_it_has_started() {
        let text = "JobId=7\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-2]\n   StdErr=/a b/7.out\n   StdOut=/a b/7.out\n";
        assert_eq!(
            parse_job(text),
            Some(SlurmJob { hosts: "n[1-2]".to_owned(), logs: vec!["/a b/7.out".into()] })
        );
        assert_eq!(parse_job(&text.replace("n[1-2]", "")), None);
    }
}
