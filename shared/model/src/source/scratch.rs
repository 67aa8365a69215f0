//! Space for what does not fit in working memory. The host decides where it lives.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use super::bytes::{ReadAt, check_range};

/// Bytes that can be appended to and read back.
pub trait Scratch: ReadAt {
    /// Returns the offset at which `bytes` now start.
    fn append(&self, bytes: &[u8]) -> io::Result<u64>;
}

/// Makes [`Scratch`] areas; in memory by default.
#[derive(Clone)]
pub struct ScratchSpace(Arc<dyn Fn() -> Arc<dyn Scratch> + Send + Sync>);

impl ScratchSpace {
    pub fn new(create: impl Fn() -> Arc<dyn Scratch> + Send + Sync + 'static) -> Self {
        Self(Arc::new(create))
    }

    /// All its areas together fail with [`io::ErrorKind::OutOfMemory`] rather than hold more than `limit_bytes`.
    pub fn in_memory(limit_bytes: u64) -> Self {
        let pages_left = Arc::new(AtomicU64::new(limit_bytes / PAGE_BYTES as u64));
        Self::new(move || {
            Arc::new(MemoryScratch {
                pages: RwLock::default(),
                pages_left: Some(pages_left.clone()),
            })
        })
    }

    pub fn create(&self) -> Arc<dyn Scratch> {
        (self.0)()
    }
}

impl Default for ScratchSpace {
    fn default() -> Self {
        Self::new(|| Arc::new(MemoryScratch::default()))
    }
}

/// Grows by pages, since doubling one buffer would need three times its size in a 4 GB address space.
#[derive(Default)]
pub struct MemoryScratch {
    pages: RwLock<Vec<Vec<u8>>>,
    /// How many more pages the areas of one [`ScratchSpace`] may take together. `None` if there is no limit.
    pages_left: Option<Arc<AtomicU64>>,
}

impl MemoryScratch {
    fn new_page(&self) -> io::Result<Vec<u8>> {
        if let Some(left) = &self.pages_left {
            left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                .map_err(|_| io::ErrorKind::OutOfMemory)?;
        }
        let mut page = Vec::new();
        page.try_reserve_exact(PAGE_BYTES)
            .map_err(|_| io::ErrorKind::OutOfMemory)?;
        Ok(page)
    }
}

impl Drop for MemoryScratch {
    fn drop(&mut self) {
        let pages = self.pages.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(left) = &self.pages_left {
            left.fetch_add(pages.len() as u64, Relaxed);
        }
    }
}

const PAGE_BYTES: usize = 1 << 20;

fn size_of_pages(pages: &[Vec<u8>]) -> u64 {
    pages.last().map_or(0, |last| {
        (pages.len() as u64 - 1) * PAGE_BYTES as u64 + last.len() as u64
    })
}

impl ReadAt for MemoryScratch {
    fn size(&self) -> u64 {
        size_of_pages(&self.pages.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let pages = self.pages.read().unwrap_or_else(PoisonError::into_inner);
        check_range(size_of_pages(&pages), offset, buffer.len() as u64)?;
        while !buffer.is_empty() {
            let page = &pages[(offset / PAGE_BYTES as u64) as usize];
            let available = &page[(offset % PAGE_BYTES as u64) as usize..];
            let (filled, rest) = buffer.split_at_mut(available.len().min(buffer.len()));
            filled.copy_from_slice(&available[..filled.len()]);
            offset += filled.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}

impl Scratch for MemoryScratch {
    fn append(&self, mut bytes: &[u8]) -> io::Result<u64> {
        let mut pages = self.pages.write().unwrap_or_else(PoisonError::into_inner);
        let offset = size_of_pages(&pages);
        while !bytes.is_empty() {
            match pages.last_mut().filter(|page| page.len() < PAGE_BYTES) {
                Some(page) => {
                    let (taken, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - page.len()));
                    page.extend_from_slice(taken);
                    bytes = rest;
                }
                None => pages.push(self.new_page()?),
            }
        }
        Ok(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_read_back_across_pages() {
        let bytes: Vec<u8> = (0..3 * PAGE_BYTES)
            .map(|index| (index % 251) as u8)
            .collect();
        let scratch = MemoryScratch::default();
        assert_eq!(scratch.append(&bytes[..10]).unwrap(), 0);
        assert_eq!(scratch.append(&bytes[10..]).unwrap(), 10);

        assert_eq!(
            scratch.read_vec(5, 2 * PAGE_BYTES as u64).unwrap(),
            bytes[5..][..2 * PAGE_BYTES]
        );
        assert!(scratch.read_vec(3 * PAGE_BYTES as u64, 1).is_err());
    }

    #[test]
    fn areas_share_a_limit_and_give_their_part_back() {
        let space = ScratchSpace::in_memory(2 * PAGE_BYTES as u64);
        let page = vec![0; PAGE_BYTES];
        let [first, second] = [space.create(), space.create()];
        first.append(&page).unwrap();
        second.append(&page).unwrap();

        assert_eq!(
            second.append(&[1]).unwrap_err().kind(),
            io::ErrorKind::OutOfMemory
        );
        drop(first);
        assert_eq!(second.append(&[1]).unwrap(), PAGE_BYTES as u64);
    }
}
