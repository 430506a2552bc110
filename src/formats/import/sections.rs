//! Splits a paste by host, going by the prefixes, banners and prompts of shells and cluster shells.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::command::{Commands, Placement};
use super::lines::Line;
use super::paste::{excerpt, is_error, prefix};
use super::shells::{banner, prompt};
use super::{EndsPattern, claimant, inventory, nccl, opens_run};
use crate::base::hostlist;

/// Each host of a list gets a copy of what follows, so lists beyond this many hosts in all stay folded.
const MAX_HOSTS: usize = 100_000;
const LONG_SECTION: usize = 8000;

#[derive(Default)]
pub(super) struct Section<'a> {
    /// All printed the same. Empty if none is named.
    pub hosts: Vec<String>,
    pub command: Rc<str>,
    /// Where the command puts its benchmark.
    pub placement: Option<Placement>,
    /// The hosts that `--ends` found in the line that begins this section.
    pub matched: Option<[String; 2]>,
    /// The words that part this section's run from the run before, without their digits.
    pub remark: Option<String>,
    pub lines: Vec<Line<'a>>,
    /// A cluster shell reported this, so it ought to hold a tool's output.
    is_reply: bool,
    has_tool: bool,
    has_figures: bool,
}

impl<'a> Section<'a> {
    /// Where a benchmark ran. A prompt is not trusted with that, as it may be a login node's.
    pub fn host(&self) -> &str {
        match &self.hosts[..] {
            [host] if self.is_reply => host,
            _ => "",
        }
    }

    /// Goes on with the same hosts and command. A command that is no loop has placed only the runs so far.
    fn sequel(&self) -> Self {
        let is_loop = self.command.starts_with("for ") || self.command.starts_with("while ");
        Self {
            hosts: if self.hosts.len() == 1 { self.hosts.clone() } else { Vec::new() },
            command: self.command.clone(),
            placement: self.placement.clone().filter(|_| is_loop || !self.has_tool),
            is_reply: self.is_reply && self.hosts.len() == 1,
            ..Self::default()
        }
    }

    /// More of the same, if this one is so long that its rows should not all be held at once.
    fn overflow(&self) -> Option<Self> {
        (self.lines.len() > LONG_SECTION).then(|| Self {
            hosts: self.hosts.clone(),
            placement: self.placement.clone(),
            remark: self.remark.clone(),
            is_reply: self.is_reply,
            ..self.sequel()
        })
    }

    fn push(&mut self, line: Line<'a>) {
        self.has_tool = self.has_tool || claimant(&line).is_some();
        self.has_figures |= self.has_tool && line.starts_with(|c: char| c.is_ascii_digit());
        self.lines.push(line);
    }

    /// Called before a run's first line. If someone's words stand above it, and they follow a run, they begin a section.
    fn split_at_remark(&mut self) -> Option<Self> {
        let is_frame = |line: &&Line| is_frame(line);
        let is_remark = |line: &&Line| {
            let is_output = line.starts_with(|c: char| c == '#' || c.is_ascii_digit())
                || line.contains(" = ")
                || line.contains('}');
            !is_output && !is_frame(line) && !is_error(line) && claimant(line).is_none()
        };
        let frames = self.lines.iter().rev().take_while(is_frame).count();
        let remarks = || self.lines.iter().rev().skip(frames).take_while(is_remark);
        let remark = Some(remarks().next()?.replace(|c: char| c.is_ascii_digit(), ""));
        if !self.has_figures {
            self.remark = self.remark.take().or(remark);
            return None;
        }
        let start = self.lines.len() - frames - remarks().count();
        // They may as well be the end of some other tool's output, so both sections get them.
        Some(Self { lines: self.lines[start..].to_vec(), remark, ..self.sequel() })
    }

    /// The host that the last line gives to a listing below it. A banner or a prompt just above knows better.
    fn label(&self) -> Option<String> {
        let last = self.lines.iter().rev().take(4).find(|line| !is_frame(line))?;
        let is_free = claimant(last).is_none() && (self.hosts.is_empty() || self.has_tool);
        inventory::label::host(last).filter(|_| is_free)
    }

    /// What a host said in place of a tool's output.
    pub fn complaint(&self) -> Option<String> {
        let line = self.lines.first().filter(|_| self.is_reply && self.matched.is_none())?;
        Some(format!("{} gave no output that can be read: {}", hostlist::fold(&self.hosts), excerpt(line)))
    }
}

fn is_frame(line: &str) -> bool {
    line.chars().all(|c| "-=*# ".contains(c))
}

#[derive(Default)]
struct Names {
    expanded: usize,
}

impl Names {
    fn reply<'a>(&mut self, list: &str) -> Option<Section<'a>> {
        let hosts =
            if self.expanded < MAX_HOSTS { hostlist::expand(list).ok()? } else { vec![list.to_owned()] };
        self.expanded += hosts.len();
        Some(Section { hosts, is_reply: true, ..Section::default() })
    }
}

pub(super) fn split<'a>(lines: Vec<Line<'a>>, pattern: Option<&EndsPattern>) -> Vec<Section<'a>> {
    let (mut names, mut commands, stems) = (Names::default(), Commands::default(), prefix_stems(&lines));
    // Lines without a prefix go to `current`. Hosts' lines may alternate, so each prefix has a place of its own.
    let (mut sections, mut current, mut places) = (vec![Section::default()], 0, HashMap::new());
    let (mut rest, mut label) = (&lines[..], None);
    while let Some(line) = rest.first() {
        let prefixed = prefix(line.text).filter(|(name, _)| !stems.is_empty() && stems.contains(&stem(name)));
        let is_output =
            || claimant(line).is_some() || line.split(' ').all(|word| word.parse::<f64>().is_ok());
        let matched = pattern.and_then(|pattern| pattern.find(line)).filter(|_| !is_output());
        let (mut next, mut length) = (None, 1);
        if let Some((name, text)) = prefixed.filter(|_| matched.is_none()) {
            let is_rank = name.parse::<u32>().is_ok();
            // Any rank reports the failure of the run that the first one prints.
            let name = if is_rank && nccl::is_failure(text) { "0" } else { name };
            let place = *places.entry(name).or_insert_with(|| {
                let Section { command, placement, .. } = sections[current].sequel();
                let own = if is_rank { None } else { names.reply(name) }.unwrap_or_default();
                sections.push(Section { command, placement, ..own });
                sections.len() - 1
            });
            sections[place].lines.extend((!text.is_empty()).then_some(Line { text, ..*line }));
        } else if let Some((reply, lines)) =
            banner(rest).and_then(|(list, lines)| Some((names.reply(list)?, lines)))
        {
            (next, length) = (Some(reply), lines);
        } else if let Some((typed_on, start)) = prompt(line) {
            length += rest.iter().take(rest.len() - 1).take_while(|line| line.ends_with('\\')).count();
            let parts = [start].into_iter().chain(rest[1..length].iter().map(|line| line.text));
            let command = parts.map(|part| part.trim_end_matches(['\\', ' '])).collect::<Vec<_>>().join(" ");
            label = sections[current].label().or(label);
            let labelled = label.as_deref().filter(|_| typed_on.is_none());
            next = Some(commanded(&command, typed_on, labelled, &mut commands));
            places.clear();
        } else if matched.is_none() {
            if opens_run(line) {
                next = sections[current].split_at_remark().or_else(|| sections[current].overflow());
            } else if let Some(host) = inventory::claims(line).then(|| sections[current].label()).flatten() {
                next = Some(Section { hosts: vec![host.clone()], ..Section::default() });
                label = Some(host);
            }
            next.as_mut().unwrap_or(&mut sections[current]).push(*line);
        }
        if matched.is_some() {
            next.get_or_insert_with(|| sections[current].sequel()).matched = matched;
            places.clear();
        }
        if let Some(next) = next {
            current = sections.len();
            sections.push(next);
        }
        rest = &rest[length..];
    }
    sections
}

/// A host that printed only an error is known by the likeness of its name.
fn stem(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphabetic(), "")
}

/// Of the names that stand before some tool's own line.
fn prefix_stems(lines: &[Line]) -> HashSet<String> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    lines.iter().filter_map(|line| prefix(line)).for_each(|(name, _)| *uses.entry(name).or_default() += 1);
    let prefixed = lines.iter().filter(|line| claimant(line).is_none()).filter_map(|line| prefix(line));
    // A word that heads one line only is somebody's remark.
    let hosts = prefixed.filter(|(name, rest)| uses[name] > 1 && claimant(rest).is_some());
    hosts.map(|(name, _)| stem(name)).collect()
}

fn commanded<'a>(
    command: &str,
    host: Option<&str>,
    label: Option<&str>,
    commands: &mut Commands,
) -> Section<'a> {
    let placement = commands.placement(command, host);
    let remark = Some(command.replace(|c: char| c.is_ascii_digit(), ""));
    let mut words = command.split(' ').skip_while(|word| *word == "sudo");
    let (host, label) = match words.next() {
        Some("ssh") => (words.next().map(|login| login.rsplit('@').next().unwrap_or(login)), None),
        Some(program)
            if inventory::is_program(program.trim_end_matches(';')) || command.contains("counters") =>
        {
            (host, label)
        }
        _ => (None, None),
    };
    let hosts = host.filter(|host| !host.contains('[')).and_then(|host| hostlist::expand(host).ok());
    Section {
        hosts: hosts.unwrap_or_else(|| label.into_iter().map(str::to_owned).collect()),
        command: command.into(),
        placement,
        remark,
        ..Section::default()
    }
}
