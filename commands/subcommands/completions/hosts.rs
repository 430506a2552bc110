//! Host names that this user is likely to mean.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, io, thread};

use fabscope::base::hostlist;

/// A controller that is down must not freeze the shell.
const SLURM_DEADLINE: Duration = Duration::from_secs(1);
/// An `Include` can lead back to its own file.
const DEEPEST_INCLUDE: usize = 3;

pub fn known() -> BTreeSet<String> {
    let mut names = Vec::new();
    let own = env::home_dir().map(|home| home.join(".ssh/config"));
    for file in own.into_iter().chain([PathBuf::from("/etc/ssh/ssh_config")]) {
        read_ssh_config(&file, file.parent().unwrap_or(&file), 0, &mut names);
    }
    let lists = [env::var("SLURM_JOB_NODELIST").ok(), slurm_nodes()].into_iter().flatten();
    for lists in lists {
        names.extend(lists.lines().filter_map(|list| hostlist::expand(list).ok()).flatten());
    }
    // This leaves out ssh's patterns, and anything that a shell would act on.
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    names.into_iter().filter(is_name).collect()
}

fn read_ssh_config(file: &Path, base: &Path, depth: usize, names: &mut Vec<String>) {
    for line in String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).lines() {
        let mut words = shlex::split(&line.replacen('=', " ", 1)).unwrap_or_default().into_iter();
        match words.next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "host" => names.extend(words),
            "include" if depth < DEEPEST_INCLUDE => {
                for included in words.flat_map(|pattern| matching_files(&pattern, base)) {
                    read_ssh_config(&included, base, depth + 1, names);
                }
            }
            _ => {}
        }
    }
}

/// The files that an `Include` names.
fn matching_files(pattern: &str, base: &Path) -> Vec<PathBuf> {
    let path = match pattern.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => base.join(pattern),
    };
    glob::glob(&path.to_string_lossy()).into_iter().flatten().flatten().collect()
}

fn slurm_nodes() -> Option<String> {
    let mut sinfo = Command::new("sinfo");
    sinfo
        .args(["--noheader", "--format=%N"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = sinfo.spawn().ok()?;
    let (output, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
    thread::spawn(move || sender.send(io::read_to_string(output)));
    let nodes = receiver.recv_timeout(SLURM_DEADLINE);
    child.kill().and_then(|()| child.wait()).ok()?;
    nodes.ok()?.ok()
}
