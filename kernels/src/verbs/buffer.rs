//! The memory under a region. It starts as zeros, so a peer can never see anything but those and the test's pattern.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{Ordering, fence};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use crate::failure::{Failure, Result};
use crate::gpu::GpuMemory;

/// GPU memory is filled and compared through host memory in chunks of this size.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    pub fn new(length: usize) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused address.
        let start = unsafe { mmap_anonymous(null_mut(), length, access, MapFlags::PRIVATE) }
            .map_err(|error| Failure::from_call("mmap", &error.into()))?;
        // SAFETY: advice changes no contents. Huge pages spare the adapter address translations, where they exist.
        let _ = unsafe { madvise(start, length, Advice::LinuxHugepage) };
        Ok(Self { start: start.cast(), length })
    }

    #[inline(always)]
    fn get_pointer(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset + length <= self.length, "outside the buffer");
        self.start.wrapping_add(offset)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the region on it has been deregistered, and no reference into it outlives a call.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}

pub(crate) struct Buffer(pub(super) Storage);

pub(super) enum Storage {
    Host(Mapping),
    Gpu(GpuMemory),
}

impl Buffer {
    pub(super) fn start(&self) -> u64 {
        match &self.0 {
            Storage::Host(mapping) => mapping.start as u64,
            Storage::Gpu(memory) => memory.start,
        }
    }

    pub fn is_on_gpu(&self) -> bool {
        matches!(self.0, Storage::Gpu(_))
    }

    pub fn fill_with_pattern(&self, length: usize) -> Result<()> {
        match &self.0 {
            // SAFETY: inside the mapping, and nothing else refers to it yet.
            Storage::Host(mapping) => unsafe {
                write_pattern(0, std::slice::from_raw_parts_mut(mapping.get_pointer(0, length), length))
            },
            Storage::Gpu(memory) => {
                let mut chunk = vec![0; length.min(CHUNK_BYTES)];
                for start in (0..length).step_by(CHUNK_BYTES) {
                    let chunk = &mut chunk[..CHUNK_BYTES.min(length - start)];
                    write_pattern(start, chunk);
                    memory.write(start, chunk)?;
                }
            }
        }
        Ok(())
    }

    /// Compares a payload with the pattern. No request that writes there may be outstanding.
    pub fn verify(&self, offset: usize, length: usize) -> Result<()> {
        assert!(offset >= length, "the payload overlaps the pattern");
        let compare = |start: usize, sent: &[u8], received: &[u8]| {
            let mismatch_index = if sent == received {
                None
            } else {
                (0..sent.len()).find(|&index| sent[index] != received[index])
            };
            mismatch_index.map_or(Ok(()), |index| {
                Err(Failure::corruption(start + index, length, sent[index], received[index]))
            })
        };
        fence(Ordering::Acquire);
        match &self.0 {
            Storage::Host(mapping) => {
                // SAFETY: both spans are inside the mapping, and nothing writes to them meanwhile.
                let part = |offset| unsafe {
                    std::slice::from_raw_parts(mapping.get_pointer(offset, length), length)
                };
                compare(0, part(0), part(offset))
            }
            Storage::Gpu(memory) => (0..length).step_by(CHUNK_BYTES).try_for_each(|start| {
                let [mut sent, mut received] = [(); 2].map(|()| vec![0; CHUNK_BYTES.min(length - start)]);
                write_pattern(start, &mut sent);
                memory.read(offset + start, &mut received)?;
                compare(start, &sent, &received)
            }),
        }
    }

    /// Zeroes the range, so that a stale payload cannot pass verification.
    pub fn clear(&self, offset: usize, length: usize) -> Result<()> {
        match &self.0 {
            // SAFETY: inside the mapping, and no reference into it outlives a call.
            Storage::Host(mapping) => unsafe { mapping.get_pointer(offset, length).write_bytes(0, length) },
            Storage::Gpu(memory) => memory.clear(offset, length)?,
        }
        Ok(())
    }

    /// Panics for GPU memory.
    #[inline(always)]
    pub fn byte(&self, offset: usize) -> SharedByte<'_> {
        let Storage::Host(mapping) = &self.0 else { unreachable!("no kernel polls GPU memory") };
        SharedByte(mapping.get_pointer(offset, 1), PhantomData)
    }
}

/// All 8-byte words differ, so misplaced data is detected as well as flipped bits.
fn write_pattern(start: usize, bytes: &mut [u8]) {
    let word =
        |index: usize| ((start / 8 + index) as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    let (words, rest) = bytes.as_chunks_mut();
    words.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(index));
    rest.copy_from_slice(&word(words.len())[..rest.len()]);
}

/// A byte that the adapter accesses concurrently, so all accesses are volatile.
#[derive(Clone, Copy)]
pub(crate) struct SharedByte<'a>(*mut u8, PhantomData<&'a Cell<u8>>);

impl SharedByte<'_> {
    /// No other read depends on this byte, so it needs no barrier.
    #[inline(always)]
    pub fn get(self) -> u8 {
        // SAFETY: inside the mapping, which it borrows.
        unsafe { self.0.read_volatile() }
    }

    /// The provider's doorbell has the barrier that makes it visible to the adapter.
    #[inline(always)]
    pub fn set(self, value: u8) {
        // SAFETY: as above.
        unsafe { self.0.write_volatile(value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pattern_is_independent_of_chunking() {
        let (mut whole, mut chunk) = ([0; 32], [0; 11]);
        write_pattern(0, &mut whole);
        write_pattern(16, &mut chunk);
        assert_eq!(chunk, whole[16..27]);
    }
}
