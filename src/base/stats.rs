//! Means and quantiles.

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// The sum of squared distances from the mean.
pub(crate) fn squares(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or_default();
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    let (count, last) = (values.len(), values.len().checked_sub(1)?);
    let (_, &mut lower, above) = values.select_nth_unstable_by(last / 2, f64::total_cmp);
    let upper = if count % 2 == 1 { lower } else { above.iter().copied().fold(f64::INFINITY, f64::min) };
    Some(f64::midpoint(lower, upper))
}

/// The value with at most `share` of the others below it. Reorders `values`.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let index = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}

/// Interpolated between neighbours.
pub(crate) fn quantiles<const N: usize>(values: &[f64], shares: [f64; N]) -> Option<[f64; N]> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some(shares.map(|share| {
        let rank = share * last as f64;
        let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }))
}
