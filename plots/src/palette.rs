//! Colours that stay apart under the common kinds of colour blindness.

use plotters::style::RGBColor;

pub(crate) const INK: RGBColor = RGBColor(0x1c, 0x21, 0x27);
pub(crate) const MUTED: RGBColor = RGBColor(0x56, 0x5f, 0x69);
pub(crate) const RULE: RGBColor = RGBColor(0xa9, 0xb0, 0xb8);
pub(crate) const FAINT_RULE: RGBColor = RGBColor(0xcd, 0xd2, 0xd7);
pub(crate) const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xea);
pub(crate) const PAPER: RGBColor = RGBColor(0xff, 0xff, 0xff);
pub(crate) const NOTICE: RGBColor = RGBColor(0xff, 0xee, 0xb8);
pub(crate) const FAULT: RGBColor = RGBColor(0xc4, 0x4a, 0x00);
pub(crate) const FAULT_FILL: RGBColor = RGBColor(0xff, 0xe0, 0xc7);
pub(crate) const SOUND_FILL: RGBColor = RGBColor(0xe3, 0xef, 0xf8);

/// Okabe and Ito's set, with its yellow darkened so that it shows on white.
const SERIES: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x55, 0x55, 0x55),
    RGBColor(0x99, 0x8f, 0x1f),
];

pub(crate) fn series(index: usize) -> RGBColor {
    SERIES[index % SERIES.len()]
}

/// How many times worse than the reference, and its colour. The scale is fixed, so that a picture of
/// small scatter is calm instead of being stretched over every colour. Past the blue it only darkens.
pub(crate) const HEAT: [(f64, RGBColor); 9] = [
    (1.0, RGBColor(0xbd, 0xd9, 0xee)),
    (1.05, RGBColor(0xc9, 0xe0, 0xf0)),
    (1.1, RGBColor(0xf7, 0xec, 0xb0)),
    (1.2, RGBColor(0xfd, 0xd9, 0x82)),
    (1.35, RGBColor(0xfb, 0xb4, 0x4c)),
    (1.6, RGBColor(0xf0, 0x8c, 0x28)),
    (2.0, RGBColor(0xdc, 0x6a, 0x12)),
    (3.0, RGBColor(0xb5, 0x48, 0x06)),
    (5.0, RGBColor(0x86, 0x30, 0x06)),
];

/// Few shades, so that neighbouring cells are often equal and can be drawn as one.
pub(crate) const SHADES_PER_STOP: usize = 3;

pub(crate) fn shade_of(ratio: f64) -> usize {
    let stop = HEAT.iter().rposition(|(from, _)| ratio >= *from).unwrap_or(0);
    let within = HEAT.get(stop + 1).map_or(0.0, |(to, _)| (ratio - HEAT[stop].0) / (to - HEAT[stop].0));
    stop * SHADES_PER_STOP + (within * SHADES_PER_STOP as f64) as usize
}

pub(crate) fn shade(shade: usize) -> RGBColor {
    let stop = shade / SHADES_PER_STOP;
    let (from, to) = (HEAT[stop].1, HEAT[(stop + 1).min(HEAT.len() - 1)].1);
    let share = (shade % SHADES_PER_STOP) as f64 / SHADES_PER_STOP as f64;
    let mix = |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * share) as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

pub(crate) fn ink_on(background: RGBColor) -> RGBColor {
    let RGBColor(red, green, blue) = background;
    let luma = 0.299 * f64::from(red) + 0.587 * f64::from(green) + 0.114 * f64::from(blue);
    if luma < 125.0 { PAPER } else { INK }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shades_follow_the_ratio_and_stop_at_both_ends() {
        assert_eq!([0.5, 1.0, 1.01, 1.1, 5.0, 1e9].map(shade_of), [0, 0, 0, 6, 24, 24]);
        assert_eq!(shade(24), HEAT[8].1);
    }
}
