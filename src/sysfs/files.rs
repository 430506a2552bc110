//! Small text files, as sysfs and procfs have them.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustix::fs::OFlags;

/// Far above any real file, and a bound on what a copied tree can make us read.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Folder(PathBuf);

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.join(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    /// Its entries, with `mlx5_2` before `mlx5_10`.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_by_cached_key(|name| {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), name.len(), name.clone())
        });
        names
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        // A named pipe in a copied tree must not make us wait.
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let file = File::options().read(true).custom_flags(flags).open(self.0.join(name)).ok()?;
        let mut bytes = Vec::with_capacity(128);
        file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Trimmed, and never empty.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(name)?).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    pub fn hex<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        u64::from_str_radix(self.text(name)?.trim_start_matches("0x"), 16).ok()?.try_into().ok()
    }

    /// The number in text such as `4: ACTIVE`.
    pub fn code(&self, name: &str) -> Option<u8> {
        self.text(name)?.split(':').next()?.parse().ok()
    }

    /// The last part of where a symbolic link points.
    pub fn link_name(&self, name: &str) -> Option<String> {
        Some(fs::read_link(self.0.join(name)).ok()?.file_name()?.to_str()?.to_owned())
    }

    /// A list such as `0-3,8`.
    pub fn cpus(&self, name: &str) -> Vec<u16> {
        self.text(name).and_then(|text| cpu_list(&text)).unwrap_or_default()
    }
}

pub(super) fn cpu_list(text: &str) -> Option<Vec<u16>> {
    let mut cpus: Vec<u16> = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        if cpus.last().is_some_and(|&previous| previous >= first) {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

/// The value on the line that begins with `key`, as in `/proc/meminfo`.
pub(super) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()?.trim_end_matches(':') == key).then(|| words.next())?
    })
}
