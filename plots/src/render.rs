//! Turning shapes into the bytes of a file.

use plotters::backend::{BitMapBackend, DrawingBackend, SVGBackend};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters::style::{Color, FontTransform, IntoFont};

use crate::canvas::{Canvas, Pen, Shape, WIDTH, Xy};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Png,
    Svg,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot draw the plot: {0}")]
pub struct Error(String);

fn failed(cause: impl ToString) -> Error {
    Error(cause.to_string())
}

struct Device {
    format: Format,
    zoom: f64,
}

const VECTOR: Device = Device { format: Format::Svg, zoom: 1.0 };
/// Drawn at twice the PNG's size and then halved, since plotters does not smooth wide lines.
const RASTER: Device = Device { format: Format::Png, zoom: 3.0 };
/// How plotters' SVG backend reads a font's size, and how far below the top it puts the baseline.
const SVG_SIZE_PER_EM: f64 = 1.24;
const SVG_ASCENT_EM: f64 = 0.76;
const HALF_CAPITAL_EM: f64 = 0.36;

pub(crate) fn svg(canvas: &Canvas) -> Result<String, Error> {
    let mut svg = String::new();
    VECTOR.draw(canvas, SVGBackend::with_string(&mut svg, VECTOR.size(canvas)))?;
    Ok(svg)
}

pub(crate) fn png(canvas: &Canvas) -> Result<Vec<u8>, Error> {
    let (width, height) = RASTER.size(canvas);
    let mut pixels = vec![0; width as usize * height as usize * 3];
    RASTER.draw(canvas, BitMapBackend::with_buffer(&mut pixels, (width, height)))?;

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width / 2, height / 2);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Balanced);
    let mut writer = encoder.write_header().map_err(failed)?;
    writer.write_image_data(&halve(&pixels, width as usize * 3)).map_err(failed)?;
    writer.finish().map_err(failed)?;
    Ok(file)
}

fn halve(pixels: &[u8], row_bytes: usize) -> Vec<u8> {
    let mut half = Vec::with_capacity(pixels.len() / 4);
    for rows in pixels.chunks_exact(2 * row_bytes) {
        let (upper, lower) = rows.split_at(row_bytes);
        for (upper, lower) in upper.as_chunks::<6>().0.iter().zip(lower.as_chunks::<6>().0) {
            for channel in 0..3 {
                let both = |pair: &[u8; 6]| u16::from(pair[channel]) + u16::from(pair[channel + 3]);
                half.push(((both(upper) + both(lower)) / 4) as u8);
            }
        }
    }
    half
}

impl Device {
    fn size(&self, canvas: &Canvas) -> (u32, u32) {
        (self.length(WIDTH), self.length(canvas.bottom))
    }

    fn length(&self, length: f64) -> u32 {
        (length * self.zoom).round() as u32
    }

    fn place(&self, (x, y): Xy) -> (i32, i32) {
        ((x * self.zoom).round() as i32, (y * self.zoom).round() as i32)
    }

    fn draw(&self, canvas: &Canvas, mut backend: impl DrawingBackend) -> Result<(), Error> {
        let paper = crate::palette::PAPER.filled();
        backend.draw_rect((0, 0), self.place((WIDTH, canvas.bottom)), &paper, true).map_err(failed)?;
        for shape in &canvas.shapes {
            self.draw_shape(shape, &mut backend)?;
        }
        backend.present().map_err(failed)
    }

    fn draw_shape(&self, shape: &Shape, backend: &mut impl DrawingBackend) -> Result<(), Error> {
        let place = |point: &Xy| self.place(*point);
        match shape {
            Shape::Rect { corners: [from, to], color } => {
                backend.draw_rect(place(from), place(to), color, true)
            }
            Shape::Path { points, color, width } => {
                let style = color.stroke_width(self.length(*width));
                match self.format {
                    Format::Svg => backend.draw_path(points.iter().map(place), &style),
                    // The bitmap's joins have no limit, so a sharp turn would shoot across the picture.
                    Format::Png => points
                        .windows(2)
                        .try_for_each(|ends| backend.draw_path(ends.iter().map(place), &style)),
                }
            }
            Shape::Polygon { points, color } => backend.fill_polygon(points.iter().map(place), color),
            Shape::Disc { center, radius, color } => {
                backend.draw_circle(place(center), self.length(*radius), color, true)
            }
            Shape::Text { text, at, pen } => {
                return match self.format {
                    Format::Svg => self.write_text(text, *at, pen, backend),
                    Format::Png => self.paint_text(text, *at, pen, backend),
                };
            }
        }
        .map_err(failed)
    }

    fn write_text(
        &self,
        text: &str,
        (x, y): Xy,
        pen: &Pen,
        on: &mut impl DrawingBackend,
    ) -> Result<(), Error> {
        let drop = pen.size * (HALF_CAPITAL_EM - SVG_ASCENT_EM);
        let (top, turn) = match pen.upward {
            true => ((x + drop, y), FontTransform::Rotate270),
            false => ((x, y + drop), FontTransform::None),
        };
        let font = (text::FAMILY, pen.size * SVG_SIZE_PER_EM).into_font().transform(turn);
        let style = font.color(&pen.color).pos(Pos::new(pen.align, VPos::Top));
        on.draw_text(text, &style, self.place(top)).map_err(failed)
    }

    /// plotters' own glyph drawing ignores side bearings, which makes `20.0` read as `20. 0`.
    fn paint_text(&self, text: &str, at: Xy, pen: &Pen, on: &mut impl DrawingBackend) -> Result<(), Error> {
        let before = match pen.align {
            HPos::Left => 0.0,
            HPos::Center => 0.5,
            HPos::Right => 1.0,
        };
        let (start, baseline) =
            self.place((-before * text::width(text, pen.size), pen.size * HALF_CAPITAL_EM));
        let mut pixels = Vec::new();
        for glyph in text::outlines(text, pen.size * self.zoom) {
            let corner = glyph.px_bounds().min;
            let (left, top) = (start + corner.x as i32, baseline + corner.y as i32);
            glyph.draw(|x, y, cover| pixels.push((left + x as i32, top + y as i32, f64::from(cover))));
        }
        let (x, y) = self.place(at);
        for (along, down, cover) in pixels {
            let pixel = if pen.upward { (x + down, y - along) } else { (x + along, y + down) };
            on.draw_pixel(pixel, pen.color.mix(cover).to_backend_color()).map_err(failed)?;
        }
        Ok(())
    }
}
