use itertools::Itertools;

use super::{TOOLS, Tool, counters, dump_fts, printed, read};
use crate::formats::topology::parse;
use crate::model::Topology;

const SLURM: &str = "SwitchName=A01 Nodes=n[1-2] LinkSpeed=20\nSwitchName=top Switches=A01\n";
const PERFQUERY: &str = "# Port counters: Lid 1 port 2\nSymbolErrorCounter:......7\n";
const LLDP: &str = r#"{
  "lldp": {"interface": {"eth1": {
    "chassis": {"leaf": {"id": {"type": "mac", "value": "aa"}}},
    "port": {"id": {"type": "ifname", "value": "swp1"}}}}}
}
"#;

fn tree() -> Topology {
    Topology::tree(2, 1, 2, 1).with_routes()
}

fn framed(text: &str, before: &str, after: &str) -> String {
    text.lines().flat_map(|line| [before, line, after, "\n"]).collect()
}

fn wrapped(text: &str, words: usize) -> String {
    let wrap =
        |line: &str| line.split_whitespace().collect_vec().chunks(words).map(|it| it.join(" ")).join("\n");
    text.lines().map(|line| wrap(line) + "\n").collect()
}

fn pastes(text: &str) -> [String; 8] {
    [
        format!("[root@n1 ~]# tool\nibwarn: [7] no reply\n```\n{text}```\n[root@n1 ~]# \n"),
        framed(text, "\x1b[0m", "\x1b[K"),
        framed(text, "> \u{200b}", "\0"),
        framed(text, "[2026-01-02 10:00:01] ", ""),
        framed(text, "n2: ", ""),
        text.replace(' ', "\u{a0}"),
        text.replace('"', "”").replace('\'', "’"),
        text.replace('"', "&quot;").replace('\'', "&#39;").replace('>', "&gt;"),
    ]
}

#[test]
fn a_paste_of_any_tool_reads_as_the_clean_file() {
    let (cabling, errors) =
        (printed(Tool::Discover, &tree()), counters::run(&[(1, 2, "[LinkDownedCounter == 2]")]));
    let map = format!("{:#x} \"rack one\"\n", tree().switches[0].guid.unwrap().0);
    let others = [dump_fts(&tree()), errors, map, SLURM.into(), PERFQUERY.into(), LLDP.into()];
    let alone = TOOLS.map(|tool| (SLURM, printed(tool, &tree())));
    for (first, text) in others.map(|text| (cabling.as_str(), text)).into_iter().chain(alone) {
        let clean = read(&[first, &text]);
        assert_ne!(clean.0, read(&[first]).0, "{text}");
        for paste in pastes(&text) {
            assert_eq!(read(&[first, &paste]), clean, "{paste}");
        }
    }
}

#[test]
fn mails_escapes_are_undone_and_their_lookalikes_kept() {
    assert_eq!(read(&[SLURM]).0.placements[0].switch, "A01");
    for text in TOOLS.map(|tool| printed(tool, &tree())).into_iter().chain([dump_fts(&tree()), SLURM.into()])
    {
        let mailed = quoted_printable::encode_to_str(text.replace('\n', "\r\n")).replace("\r\n", "\n");
        assert_eq!(read(&[&mailed]), read(&[&text]), "{mailed}");
    }
}

#[test]
fn wrapped_lines_keep_their_lids_rates_and_routes() {
    let (cabling, tables) = (printed(Tool::Discover, &tree()), dump_fts(&tree()));
    let clean = read(&[&cabling, &tables]);
    for words in 6..12 {
        assert_eq!(read(&[&wrapped(&cabling, words), &wrapped(&tables, words)]), clean, "{words}");
    }
    assert_eq!(
        read(&[
            &cabling,
            &tables.replace("guid 0x00", "guid 0x0\n0").replace("portguid 0x0\n", "portguid 0x0")
        ]),
        clean
    );
    let (_, notes) = read(&[&cabling, &tables.replacen(" guid ", " ", 1)]);
    assert!(notes[0].contains("the heading of 1 forwarding table is damaged"), "{notes:?}");
}

#[test]
fn the_lines_of_several_hosts_are_never_taken_for_one_hosts() {
    let mixed =
        |text| framed(text, "a1: ", "").lines().interleave(framed(text, "a2: ", "").lines()).join("\n");
    assert!(parse(&mixed(PERFQUERY), "all").unwrap_err().cause.contains("dshbak"));
    let placements = read(&[&mixed(LLDP)]).0.placements;
    assert_eq!(placements.iter().map(|it| format!("{}={}", it.host, it.switch)).join(" "), "a1=leaf a2=leaf");
    assert!(parse(&LLDP.repeat(2), "all").unwrap_err().cause.contains("a file for each host"));
    assert_eq!(read(&[&format!("{SLURM}{LLDP}")]).0.placements.len(), 3);
}

#[test]
fn hosts_that_slurms_file_would_lose_are_an_error() {
    let cause = |line| parse(line, "conf").unwrap_err().cause;
    assert!(cause("SwitchName=a Nodes=n1, n2\n").starts_with("\"n2\" belongs to no setting"));
    assert!(cause("SwitchName=a Node=n1\n").starts_with("\"Node\" is not a setting"));
}
