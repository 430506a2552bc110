//! The one place where files become text, within the limits.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{FileError, Problem};

/// For results, which are streamed.
pub(super) const MAX_RESULTS_MIB: u64 = 8192;
/// For everything else, which is held whole.
pub(super) const MAX_TEXT_MIB: u64 = 64;
const MAX_LINE_BYTES: usize = 1 << 20;

/// A small file, or standard input for `-`. Its lines end in `\n`.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    open(path, MAX_TEXT_MIB).and_then(read_whole).map_err(|problem| problem.in_file(path))
}

/// A stream of UTF-8.
pub(super) fn open(path: &Path, max_mib: u64) -> Result<Box<dyn Read>, Problem> {
    if path == Path::new("-") {
        return Ok(decode(io::stdin(), max_mib));
    }
    let file = File::open(path)?;
    if file.metadata()?.len() > max_mib << 20 {
        return Err(too_large(max_mib));
    }
    Ok(decode(file, max_mib))
}

pub(super) fn decode<'a>(bytes: impl Read + 'a, max_mib: u64) -> Box<dyn Read + 'a> {
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(bytes);
    Box::new(SizeLimit { inner: text, max_mib, bytes: 0 })
}

pub(super) fn read_whole(text: impl Read) -> Result<String, Problem> {
    Ok(io::read_to_string(Lines::new(SizeLimit { inner: text, max_mib: MAX_TEXT_MIB, bytes: 0 }))?)
}

fn too_large(max_mib: u64) -> Problem {
    Problem::new(format!("it is larger than {max_mib} MiB, the limit for a file of its kind; split it"))
}

struct SizeLimit<R> {
    inner: R,
    max_mib: u64,
    bytes: u64,
}

impl<R: Read> Read for SizeLimit<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.bytes += count as u64;
        if self.bytes > self.max_mib << 20 {
            return Err(io::Error::other(too_large(self.max_mib)));
        }
        Ok(count)
    }
}

/// Ends every line with `\n` alone, the last one too, and refuses overlong ones.
pub(super) struct Lines<R> {
    inner: R,
    line_bytes: usize,
    after_return: bool,
    lacked_last_end: bool,
    is_exhausted: bool,
}

impl<R> Lines<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, line_bytes: 0, after_return: false, lacked_last_end: false, is_exhausted: false }
    }

    /// The last line has been read, and its end was supplied here.
    pub fn lacked_last_end(&self) -> bool {
        self.lacked_last_end
    }

    /// More was asked for after the last line's end.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// Returns how many bytes remain.
    fn unify_ends(&mut self, bytes: &mut [u8]) -> usize {
        if !self.after_return && !bytes.contains(&b'\r') {
            return bytes.len();
        }
        let mut kept = 0;
        for index in 0..bytes.len() {
            let byte = bytes[index];
            if !(self.after_return && byte == b'\n') {
                bytes[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
            self.after_return = byte == b'\r';
        }
        kept
    }

    fn measure(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.line_bytes += bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len());
        if self.line_bytes > MAX_LINE_BYTES {
            let cause = "a line is longer than 1 MiB, which is the limit; check that this is the right file";
            return Err(io::Error::other(Problem::new(cause)));
        }
        self.line_bytes = bytes.iter().rev().position(|&byte| byte == b'\n').unwrap_or(self.line_bytes);
        Ok(())
    }
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Short reads keep a whole overlong line from hiding inside one.
        let room = buffer.len().min(64 << 10);
        while room > 0 && !self.is_exhausted {
            let count = if self.lacked_last_end { 0 } else { self.inner.read(&mut buffer[..room])? };
            if count == 0 && self.line_bytes > 0 {
                (buffer[0], self.line_bytes, self.lacked_last_end) = (b'\n', 0, true);
                return Ok(1);
            }
            self.is_exhausted = count == 0;
            let count = self.unify_ends(&mut buffer[..count]);
            if count > 0 {
                return self.measure(&buffer[..count]).map(|()| count);
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_encodings_and_line_ends_give_the_same_text() {
        let utf16: Vec<u8> = "\u{feff}µs\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&utf16[..], "\u{feff}µs\nb\n".as_bytes(), "µs\rb\r".as_bytes()] {
            assert_eq!(read_whole(decode(bytes, 1)).unwrap(), "µs\nb\n");
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(read_whole(io::repeat(b'x')).unwrap_err().cause.contains("longer than 1 MiB"));
        assert!(read_whole(decode(io::repeat(b'\n'), 1)).unwrap_err().cause.contains("larger than 1 MiB"));
    }
}
