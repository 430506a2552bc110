//! What holds for the command line as a whole.

use crate::support::fabscope;

#[test]
fn a_mistyped_subcommand_is_status_2_with_a_suggestion() {
    let ran = fabscope(["completion"]).exits(2).says("completions");
    assert_eq!(ran.stdout, "");
}
