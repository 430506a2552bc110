//! An application's run times.

use super::phrases::format_interval;
use crate::analysis::speed::runtimes::{RuntimeContrast, USUAL_SPREAD_PCT};
use crate::analysis::{RuntimeComparison, Verdict};
use crate::base::prose::counted;
use crate::base::units::three_digits;
use crate::model::{AnalysisConfig, Message};

pub(super) fn comparison(
    config: &AnalysisConfig,
    RuntimeContrast { comparison, runs_to_settle }: &RuntimeContrast,
) -> RuntimeComparison {
    let advice = runs_to_settle.map_or("the difference is too small to settle".to_owned(), |runs| {
        format!("{} of each should settle it", counted(runs, "run"))
    });
    let verdict = match (comparison.verdict, comparison.interval_pct) {
        (_, None) => format!(
            " With one run each there is no interval. 2 runs of each would give one; if runs vary by {USUAL_SPREAD_PCT}%, {advice}."
        ),
        (Verdict::NoDifference, Some([_, high])) => {
            format!(" There is no difference larger than {high:.1}%.")
        }
        (Verdict::Worse, _) => String::new(),
        _ => format!(" Noise could explain that; {advice}."),
    };
    let ([fast, slow], [fast_time, slow_time]) = (&comparison.groups, comparison.seconds.map(three_digits));
    let (effect, range) =
        (comparison.effect_pct, format_interval(config.confidence_pct, comparison.interval_pct));
    let conclusion = format!(
        "{slow} takes {effect:.1}% longer than {fast}{range}: {slow_time} s against {fast_time} s.{verdict}"
    );
    RuntimeComparison { conclusion, ..comparison.clone() }
}

pub(super) fn words(
    RuntimeComparison { groups: [fast, slow], effect_pct, verdict, .. }: &RuntimeComparison,
) -> Message {
    let (summary, fix) = match verdict {
        Verdict::Worse => (
            format!("The application takes {effect_pct:.1}% longer on {slow} than on {fast}"),
            "Run times cannot say why. Run fabscope diagnose on the hosts of both groups, to see whether the fabric explains it.",
        ),
        _ => (
            format!(
                "Too few runs to say whether the {effect_pct:.1}% longer time on {slow} than on {fast} is real"
            ),
            "Run the application more times on each group, in alternating order.",
        ),
    };
    Message::new(summary, Vec::new(), fix)
}
