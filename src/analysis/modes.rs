//! Splits sorted values into their modes.

use std::ops::Range;

use itertools::Itertools;

/// Splitting a normal distribution leaves means 2.7 standard deviations apart, and splitting a uniform one 3.5.
const MIN_SEPARATION_STD_DEVS: f64 = 4.5;
/// Each outlier can use up a split, so there are more splits than a fabric has modes.
const MAX_SPLIT_DEPTH: u32 = 4;

/// The modes of `sorted` as ranges, lowest first. Their means differ by `min_step` or more.
pub(crate) fn find_modes(sorted: &[f64], min_step: f64) -> Vec<Range<usize>> {
    let sums = PrefixSums::new(sorted);
    let mut parts = Vec::from_iter((!sorted.is_empty()).then_some(0..sorted.len()));
    for _ in 0..MAX_SPLIT_DEPTH {
        let cut = |part: Range<usize>| match sorted[part.end - 1] - sorted[part.start] >= min_step {
            true => sums.split(part),
            false => vec![part],
        };
        parts = parts.into_iter().flat_map(cut).collect();
    }
    let distance = |low: &Range<usize>, high: &Range<usize>| {
        let step = sums.get_mean(high) - sums.get_mean(low);
        let std_dev = ((sums.get_sum_of_squares(low) + sums.get_sum_of_squares(high))
            / (low.len() + high.len()) as f64)
            .sqrt();
        step / min_step.max(MIN_SEPARATION_STD_DEVS * std_dev)
    };
    loop {
        let distances = parts.iter().tuple_windows().map(|(low, high)| distance(low, high));
        match distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((index, distance)) if distance < 1.0 => parts[index].end = parts.remove(index + 1).end,
            _ => return parts,
        }
    }
}

/// Running sums of the values and of their squares, counted from the lowest.
struct PrefixSums(Vec<[f64; 2]>);

impl PrefixSums {
    fn new(sorted: &[f64]) -> Self {
        let running = sorted.iter().map(|value| value - sorted[0]).scan([0.0; 2], |sums, value| {
            *sums = [sums[0] + value, sums[1] + value * value];
            Some(*sums)
        });
        Self([[0.0; 2]].into_iter().chain(running).collect())
    }

    fn get_mean(&self, part: &Range<usize>) -> f64 {
        (self.0[part.end][0] - self.0[part.start][0]) / part.len() as f64
    }

    fn get_sum_of_squares(&self, part: &Range<usize>) -> f64 {
        (self.0[part.end][1] - self.0[part.start][1] - self.get_mean(part).powi(2) * part.len() as f64)
            .max(0.0)
    }

    /// Splits `part` where that minimizes the sum of squares.
    fn split(&self, part: Range<usize>) -> Vec<Range<usize>> {
        let left = |index: usize| {
            self.get_sum_of_squares(&(part.start..index)) + self.get_sum_of_squares(&(index..part.end))
        };
        let cuts = (part.start + 1..part.end).map(|index| (index, left(index)));
        match cuts.min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((index, _)) => vec![part.start..index, index..part.end],
            None => vec![part],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_uniform(middle: f64, width: f64, count: usize) -> impl Iterator<Item = f64> {
        (0..count).map(move |index| middle + width * (index as f64 / count as f64 - 0.5))
    }

    #[test]
    fn levels_are_found_however_uneven_their_sizes() {
        let sorted = create_uniform(1.0, 0.1, 5)
            .chain(create_uniform(1.4, 0.1, 900))
            .chain(create_uniform(1.8, 0.1, 60))
            .collect_vec();
        assert_eq!(find_modes(&sorted, 0.15), [0..5, 5..905, 905..965]);
        assert_eq!(find_modes(&sorted, 0.9).len(), 1);
    }

    #[test]
    fn one_wide_distribution_is_one_mode() {
        assert_eq!(find_modes(&create_uniform(5.0, 4.0, 200).collect_vec(), 0.15).len(), 1);
        assert!(find_modes(&[], 0.15).is_empty());
    }
}
