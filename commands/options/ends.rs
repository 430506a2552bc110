//! `--ends`, for every command that reads other tools' output.

use fabscope::formats::{EndsPattern, Input};

#[derive(clap::Args)]
pub struct EndsArgs {
    /// Name each pasted run's two hosts by this pattern's two groups, matched in a line before the run or in
    /// the file's name
    #[arg(long, value_name = "REGEX")]
    ends: Option<EndsPattern>,
}

impl EndsArgs {
    pub fn apply(&self, inputs: &[Input]) -> Vec<Input> {
        match &self.ends {
            Some(pattern) => inputs.iter().map(|input| input.clone().with_ends(pattern)).collect(),
            None => inputs.to_vec(),
        }
    }
}
