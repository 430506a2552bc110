//! Sparse least squares, by conjugate gradients on the normal equations.

/// Keeps the equations solvable where the data leave a parameter free. Relative to the diagonal.
const RIDGE: f64 = 1e-9;
/// The diagonal of (JᵀJ)⁻¹ is a parameter's variance in units of one row's. At a thousand, its interval is thirty
/// times a single pair's noise, which only happens when the rows hardly touch it.
const UNDETERMINED_FROM: f64 = 1000.0;
/// If the ridge supplies more than this share of a parameter's weight, the rows do not determine it.
const MAX_RIDGE_SHARE: f64 = 1e-4;
/// Well-connected pairs converge in tens of steps. Only a long chain of hosts needs more.
const MAX_ITERATIONS: usize = 400;

/// One row of a Jacobian: a slope for each of the two ends, and 1 for each added term.
#[derive(Clone, Copy)]
pub(crate) struct Slopes {
    pub columns: [u32; 4],
    pub values: [f32; 4],
}

impl Slopes {
    pub fn times(&self, vector: &[f64]) -> f64 {
        self.entries().map(|(column, slope)| slope * vector[column]).sum()
    }

    fn add_to(&self, vector: &mut [f64], factor: f64) {
        self.entries().for_each(|(column, slope)| vector[column] += slope * factor);
    }

    fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        self.columns.into_iter().zip(self.values).map(|(column, slope)| (column as usize, f64::from(slope)))
    }
}

pub(crate) struct Jacobian {
    pub rows: Vec<Slopes>,
    diagonal: Vec<f64>,
}

impl Jacobian {
    pub fn new(rows: Vec<Slopes>, columns: usize) -> Self {
        let mut diagonal = vec![0.0; columns];
        for (column, slope) in rows.iter().flat_map(Slopes::entries) {
            diagonal[column] += slope * slope;
        }
        Self { rows, diagonal }
    }

    /// The change of parameters that best explains `residuals`, to within `tolerance` in squares.
    pub fn step(&self, residuals: impl Iterator<Item = f64>, tolerance: f64) -> Vec<f64> {
        let mut gradient = vec![0.0; self.diagonal.len()];
        self.rows.iter().zip(residuals).for_each(|(row, residual)| row.add_to(&mut gradient, residual));
        self.solve(gradient, tolerance).0
    }

    /// How much each row counts toward one parameter, or `None` if the rows do not determine it.
    pub fn weights(&self, column: usize) -> Option<impl Iterator<Item = f64>> {
        let mut unit = vec![0.0; self.diagonal.len()];
        unit[column] = 1.0;
        let (z, converged) = self.solve(unit, 1e-12);
        let rests_on_ridge =
            z[column] > UNDETERMINED_FROM || z[column] * self.diagonal[column] * RIDGE > MAX_RIDGE_SHARE;
        (converged && !rests_on_ridge).then(|| self.rows.iter().map(move |row| row.times(&z)))
    }

    /// Solves JᵀJ x = `left`, until its squared size has shrunk by `tolerance`.
    fn solve(&self, mut left: Vec<f64>, tolerance: f64) -> (Vec<f64>, bool) {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let scaled = |vector: &[f64]| -> Vec<f64> {
            vector.iter().zip(&self.diagonal).map(|(v, &d)| if d > 0.0 { v / d } else { 0.0 }).collect()
        };
        let mut solution = vec![0.0; left.len()];
        let mut direction = scaled(&left);
        let mut size = dot(&left, &direction);
        let enough = size * tolerance;
        for _ in 0..MAX_ITERATIONS {
            if size <= enough {
                break;
            }
            let mut image: Vec<f64> =
                direction.iter().zip(&self.diagonal).map(|(v, d)| v * d * RIDGE).collect();
            self.rows.iter().for_each(|row| row.add_to(&mut image, row.times(&direction)));
            let length = size / dot(&direction, &image);
            if !length.is_finite() {
                break;
            }
            solution.iter_mut().zip(&direction).for_each(|(x, d)| *x += length * d);
            left.iter_mut().zip(&image).for_each(|(r, i)| *r -= length * i);
            let preferred = scaled(&left);
            let previous = std::mem::replace(&mut size, dot(&left, &preferred));
            direction.iter_mut().zip(preferred).for_each(|(d, p)| *d = p + size / previous * *d);
        }
        (solution, size <= enough)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sums(pairs: &[[u32; 2]], columns: usize) -> Jacobian {
        let row = |&[a, b]: &[u32; 2]| Slopes { columns: [a, b, 0, 0], values: [1.0, 1.0, 0.0, 0.0] };
        Jacobian::new(pairs.iter().map(row).collect(), columns)
    }

    #[test]
    fn three_sums_give_three_shares() {
        let shares = sums(&[[0, 1], [0, 2], [1, 2]], 3).step([3.0, 5.0, 6.0].into_iter(), 1e-12);
        assert!(
            shares.iter().zip([1.0, 2.0, 4.0]).all(|(found, share)| (found - share).abs() < 1e-6),
            "{shares:?}"
        );
    }

    #[test]
    fn a_parameter_that_the_rows_leave_free_has_no_weights() {
        assert!(sums(&[[0, 1], [0, 2]], 3).weights(0).is_none());
        let weights: Vec<_> = sums(&[[0, 1], [0, 2], [1, 2]], 3).weights(0).unwrap().collect();
        assert!(weights.iter().zip([0.5, 0.5, -0.5]).all(|(found, weight)| (found - weight).abs() < 1e-6));
    }
}
