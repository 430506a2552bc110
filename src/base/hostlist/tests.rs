use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::base::seeded;
use crate::formats::parse_hostfile;

fn expanded(list: &str) -> String {
    expand(list).unwrap().join(" ")
}

#[test]
fn lists_expand_in_order_without_repeats() {
    assert_eq!(expanded("n[098-101]"), "n098 n099 n100 n101");
    assert_eq!(expanded("n[9-10],gpu_[2,1] n9\nlogin"), "n9 n10 gpu_2 gpu_1 login");
    assert_eq!(expanded("r[1-2]n[01, 03].ib"), "r1n01.ib r1n03.ib r2n01.ib r2n03.ib");
    assert_eq!(expanded("root@n[1-2],10.0.0.[7-8]"), "root@n1 root@n2 10.0.0.7 10.0.0.8");
    assert_eq!(expanded("fe80::1%ib0,me@[fd00::2],fd00::[3-4]"), "fe80::1%ib0 me@fd00::2 fd00::3 fd00::4");
}

#[test]
fn what_a_shell_or_ssh_would_act_on_is_refused() {
    for list in
        ["-v", "me@-v", "-me@n1", "a;b", "$(x)", "`x`", "a|b", "a'b", "a\u{1b}b", "a*", "a%h", "::1%a;b"]
    {
        std::assert_matches!(expand(list), Err(HostListError::Malformed { .. }), "{list}");
    }
}

#[test]
fn mistakes_are_named() {
    for (list, cause) in [
        ("n[1-3", "a [ has no ]"),
        ("n1-3]", "a ] has no ["),
        ("n[3-1]", "runs backwards"),
        ("n[a-c]", "numbers and ranges"),
        ("./hosts", "--hostfile"),
        (" , ", "names no host"),
        ("n[0-99999999999]", "more than 100000"),
        ("r[0-999]n[0-999]", "more than 100000"),
    ] {
        let message = expand(list).unwrap_err().to_string();
        assert!(message.contains(cause), "{list}: {message}");
    }
    assert_eq!(expand("n[1-100000]").unwrap().len(), 100_000);
}

#[test]
fn names_fold_on_the_number_that_varies() {
    assert_eq!(fold(["n07", "n02", "n01", "n03", "n02"]), "n[01-03,07]");
    assert_eq!(fold(["n9", "n10", "login", "gpu1"]), "gpu1,login,n[9-10]");
    assert_eq!(fold(["n1.ib0", "n2.ib0", "n3.ib0"]), "n[1-3].ib0");
    assert_eq!(fold(["r1n1", "r1n2", "r2n1", "r2n2"]), "r1n[1-2],r2n[1-2]");
    assert_eq!(fold(["rack 1", "rack 2", ""]), "rack 1,rack 2");
}

#[test]
fn host_files_of_launchers_and_spreadsheets_are_read() {
    for text in [
        "n1\nn2\nn3\n",
        "# rack 4\nn1 slots=4 max_slots = 8\n\nn2:16 # new\nn1\nn3 4\n",
        "n[1-2]\nn3",
        "n1,n2 n3\n",
        "\"n1\",,\n\"n2\",,\n,,\nn3,,\n",
        "n1;4\nn2;\nn3;8;;\n",
        "Our hosts;\n\nRack;Host Name\na;n1\na;n2\nb;n3\n",
        "NODELIST NODES STATE\nn[1-2] 2 idle\nn3 1 mix\n",
        "hostname\nn[1,2]\nn3\n",
    ] {
        assert_eq!(parse_hostfile(text).unwrap(), ["n1", "n2", "n3"], "{text}");
    }
    assert_eq!(parse_hostfile("fd00::1\n[fd00::2]:4\n").unwrap(), ["fd00::1", "fd00::2"]);
}

#[test]
fn doubtful_host_files_are_refused_by_line() {
    for (text, line) in
        [("n1\nn2,rack1\n", 2), ("n1\n\nn2;reboot\n", 3), ("-oX=y\n", 1), ("n1\nhost\nn2\n", 1)]
    {
        assert_eq!(parse_hostfile(text).unwrap_err().line, Some(line), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn folded_names_expand_to_the_same_set(
        names in prop::collection::btree_set("(n|r[0-2]c)[019]{0,3}(\\.ib[01])?", 1..60),
    ) {
        let again: BTreeSet<String> = expand(&fold(&names)).unwrap().into_iter().collect();
        prop_assert_eq!(again, names);
    }

    #[test]
    fn any_text_gives_safe_names_or_an_error(text in "[-n0-9\\[\\],:@%;$é \n\"#=]{0,24}") {
        fold(text.split(' '));
        for name in expand(&text).into_iter().chain(parse_hostfile(&text).ok()).flatten() {
            prop_assert!(!name.starts_with('-'));
            prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@%".contains(c)));
        }
    }
}
