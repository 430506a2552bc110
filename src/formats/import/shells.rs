//! The banners of cluster shells and the prompts of ordinary ones.

use super::command::is_bare_command;
use super::inventory;
use super::lines::Line;
use crate::model::{IdentityHints, identify};

/// The host list that a cluster shell put above some output, and how many lines that took.
pub(super) fn banner<'a>(lines: &[Line<'a>]) -> Option<(&'a str, usize)> {
    let is_rule = |line: &Line| line.len() >= 8 && line.bytes().all(|byte| byte == b'-');
    let is_list =
        |word: &&str| word.contains(|c: char| c.is_ascii_alphabetic()) || word.matches('.').count() == 3;
    if let [above, name, below, ..] = lines
        && is_rule(above)
        && is_rule(below)
    {
        let list = name.text.split_once(" (").map_or(name.text, |cut| cut.0);
        return Some(list).filter(|list| is_list(list) && !list.contains(' ')).map(|list| (list, 3));
    }
    let line = lines.first()?.text;
    let is_frame = |c: char| "-=<> ".contains(c);
    let list = match line.split(' ').take(4).collect::<Vec<_>>()[..] {
        // Ansible, then pssh.
        [host, "|", "CHANGED" | "SUCCESS" | "FAILED", ..] | [_, _, "[SUCCESS]" | "[FAILURE]", host, ..] => {
            host
        }
        _ if (line.starts_with("--") && line.ends_with("--"))
            || (line.starts_with("==") && line.ends_with("==")) =>
        {
            Some(line.trim_matches(is_frame)).filter(|name| is_like_a_host(name))?
        }
        _ => return None,
    };
    (is_list(&list) && !list.contains(' ')).then_some((list, 1))
}

/// People frame headings in the same way: `== client ==`, `== run2 ==`, `== mlx5_0 ==`.
pub(super) fn is_like_a_host(name: &str) -> bool {
    let word = name.trim_end_matches(|c: char| !c.is_ascii_alphabetic()).to_ascii_lowercase();
    name.contains(|c: char| c.is_ascii_digit())
        && !["run", "try", "test", "case", "step", "port", "iteration"].contains(&word.as_str())
        && identify(&IdentityHints { name: Some(name), ..IdentityHints::default() }).family.is_none()
}

/// The host and the command in `[root@n01 ~]# ibstat`, `me@n01:~$ ibstat`, `n01:~ # ibstat` or `$ ibstat`.
pub(super) fn prompt(line: &str) -> Option<(Option<&str>, &str)> {
    if is_bare_command(line) {
        return Some((None, line));
    }
    let cut = line.split_once("$ ").or_else(|| line.split_once("# "));
    // `set -x` echoes a command after a plus.
    let (before, command) = cut.or_else(|| Some(("", line.strip_prefix("+ ")?)))?;
    // conda and venv put their environment first.
    let before = before.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(before, |cut| cut.1);
    let place = before.trim_start_matches('[').split([' ', ':', ']']).next()?;
    let host = place.split_once('@').map(|cut| cut.1).or(before.contains(":~").then_some(place));
    let is_bare = (before.is_empty() && (line.starts_with(['$', '+']) || runs_a_tool(command)))
        || is_bare_command(command);
    (before.split(' ').count() <= 3 && (is_bare || host.is_some())).then_some((host, command))
}

/// After a bare `#`, which also begins the comments in MPI benchmarks' output.
fn runs_a_tool(command: &str) -> bool {
    let program = command.split(' ').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    inventory::is_program(program)
        || ["ib_", "ibv_", "qperf", "ucx_perftest"]
            .iter()
            .any(|start| program.starts_with(start) && !program.ends_with(':'))
}
