//! The pastes here are made up. Those in tests/data/imports come from the real tools on the modelled cluster.

mod damage;
mod ends;
mod hosts;
mod inventory;
mod mpi;
mod nccl;
mod ucx;
mod verbs;

use itertools::Itertools;
use proptest::prelude::*;

use super::Importer;
use crate::base::seeded;
use crate::model::{Row, Run, Status};

fn parse(text: &str) -> Option<Run> {
    Importer::default().parse(text.to_owned(), None).ok()
}

fn read(text: &str) -> Run {
    parse(text).expect("some tool's output")
}

/// Each row's size, status, latency and bandwidth.
fn figures(text: &str) -> Vec<(u64, Status, Option<f64>, Option<f64>)> {
    let size = |row: &Row| row.size.map_or(0, |size| size.0);
    read(text).rows.iter().map(|row| (size(row), row.status, row.latency_us, row.bandwidth_gbps)).collect()
}

const PASTES: [&str; 13] = [
    nccl::PAIR,
    verbs::SWEEP,
    verbs::QPERF,
    verbs::PINGPONG,
    verbs::JSON,
    mpi::OSU,
    mpi::IMB,
    inventory::IBSTAT,
    inventory::IBSTATUS,
    inventory::DEVINFO,
    hosts::RDMA_LINK,
    hosts::SHOW_GIDS,
    hosts::LSPCI,
];

#[test]
fn prose_is_no_tools_output() {
    assert_eq!(parse("Dear all,\n\nwe get 2 1.5 on mlx5_0: is that normal?\n# Size of it\n"), None);
}

#[test]
fn damage_from_mail_terminals_and_logs_changes_nothing() {
    for paste in PASTES {
        let each_line = |change: fn(&str) -> String| paste.lines().map(change).join("\n");
        for damaged in [
            each_line(|line| format!("> >> {line}")),
            each_line(|line| format!("&gt; {}", line.replace(' ', "\u{a0}"))),
            each_line(|line| format!("{}=20\n", line.replace('=', "=3D").replacen("e", "=\ne", 1))),
            each_line(|line| format!("2024-05-01 12:00:03.5 \u{1b}[1;32m{line}\u{1b}[0m")),
            each_line(|line| format!("[1,0]<stdout>: {line}")),
            each_line(|line| format!("0: {line}")),
            each_line(|line| format!("# {line}")),
            each_line(|line| format!("// {line}")),
            each_line(|line| format!(" * {line}")),
            each_line(|line| format!("<b>{line}</b><br>")),
            each_line(|line| format!("**{}**", line.trim())),
            format!("[code]{paste}[/code]"),
            format!("Hello,\n\nhere is what I get:\n```\n{paste}\n```\nIs it too slow?\n"),
        ] {
            assert_eq!(read(&damaged), read(paste), "{damaged}");
        }
    }
}

#[test]
fn several_tools_may_share_a_file() {
    let together = read(&PASTES.join("\n"));
    let apart: Vec<Row> = PASTES.iter().flat_map(|paste| read(paste).rows).collect();
    assert_eq!(together.rows, apart);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_table_wrapped_at_any_width_gives_the_same_rows(width in 30..90_usize) {
        for paste in [verbs::SWEEP, mpi::IMB] {
            let mut wrapped = String::new();
            for line in paste.lines() {
                let is_table = line.contains("#bytes") || line.trim().starts_with(|c: char| c.is_ascii_digit());
                let mut used = 0;
                for word in line.split_inclusive(' ') {
                    if is_table && used + word.len() > width {
                        (wrapped, used) = (wrapped + "\n", 0);
                    }
                    (wrapped, used) = (wrapped + word, used + word.len());
                }
                wrapped.push('\n');
            }
            prop_assert_eq!(figures(&wrapped), figures(paste), "{}", wrapped);
        }
    }

    #[test]
    fn scraps_of_any_pastes_give_sound_rows(
        scraps in prop::collection::vec((0..PASTES.len(), 0..900_usize, 0..400_usize, "[-0-9:.é\n ]{0,3}"), 1..6),
    ) {
        let scrap = |(paste, start, length, noise): &(usize, usize, usize, String)| {
            PASTES[*paste].chars().skip(*start).take(*length).chain(noise.chars()).collect::<String>()
        };
        for row in parse(&scraps.iter().map(scrap).collect::<String>()).unwrap_or_default().rows {
            let figures = [row.latency_us, row.bandwidth_gbps, row.message_rate_mps];
            prop_assert!(figures.into_iter().flatten().all(|figure| figure.is_finite() && figure >= 0.0));
            prop_assert_eq!(row.status == Status::Ok, row.error.is_none());
            prop_assert_eq!(row.status == Status::Ok, figures.iter().any(Option::is_some));
        }
    }
}
