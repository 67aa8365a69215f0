//! Opens perf events and routes each into the ring of its CPU.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustc_hash::FxHashMap;

use super::duplicates::Duplicates;
use super::ring::Ring;
use super::senders::Step;
use crate::record::{machine, procfs};

const MAX_RING_BYTES: usize = 16 << 20;
const MAX_ALL_RINGS_BYTES: usize = 256 << 20;

/// What an event's samples mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    /// Only records of forks, names, maps and switches.
    Tasks,
    Switch,
    Waking,
    Packet(Step),
    Enter,
    Return,

    Probe,
    CpuStack,
    WaitStack,
    Tracepoint(u32),
    Counter(u32),
}

/// What an event follows: a thread with all that it starts, or with `None`, every task of the system.
pub type Observed = Option<u32>;

pub struct Events {
    pub rings: Vec<Ring>,
    pub sources: FxHashMap<u64, Source>,
    pub duplicates: Duplicates,
    /// The events that follow tasks, each with its filter.
    of_tasks: Vec<(Source, perf_event_attr, Option<String>)>,
    opened: Vec<OwnedFd>,
    /// Until the start: the events that follow tasks, each with the index of its ring.
    unconnected: Vec<(i32, usize)>,
    /// Until the start: the events of whole CPUs, which are opened switched off.
    disabled: Vec<i32>,
    counts_losses: bool,
}

/// The attributes that all our events share. The event starts disabled, and each record has its id, task and time.
pub fn attributes(type_: u32, config: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr::default();
    attributes.type_ = type_;
    attributes.config = config;
    attributes.size = size_of::<perf_event_attr>() as u32;
    attributes.sample_type =
        (sys::PERF_SAMPLE_IDENTIFIER | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_disabled(1);
    attributes
}

/// An event that counts nothing, which any user who may use perf_event can open.
pub fn dummy() -> perf_event_attr {
    let mut attributes = attributes(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
    attributes.set_exclude_kernel(1);
    attributes
}

pub fn open(
    mut attributes: perf_event_attr,
    tid: Observed,
    cpu: Option<u32>,
    leader: i32,
) -> io::Result<OwnedFd> {
    let [tid, cpu] = [tid, cpu].map(|number| number.map_or(-1, |number| number as i32));
    // SAFETY: `attributes` is whole, and a result that is not negative is a new descriptor.
    unsafe {
        let fd = Errno::result(perf_event_open(
            &mut attributes,
            tid,
            cpu,
            leader,
            sys::PERF_FLAG_FD_CLOEXEC.into(),
        ))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// The numbers that reading an event gives, as its `read_format` says.
pub fn read<const N: usize>(fd: i32) -> Option<[u64; N]> {
    let mut values = [0u64; N];
    // SAFETY: the length is that of the buffer.
    let length = unsafe { libc::read(fd, values.as_mut_ptr().cast(), size_of_val(&values)) };
    (length == size_of_val(&values) as isize).then_some(values)
}

impl Events {
    /// Takes the largest rings that the limit on locked memory allows, up to `limit_bytes` each.
    pub fn new(limit_bytes: Option<usize>) -> io::Result<Self> {
        let cpus = machine::online_cpus().len();
        let wanted_bytes = limit_bytes.unwrap_or((MAX_ALL_RINGS_BYTES / cpus).min(MAX_RING_BYTES));
        Self::with_rings(wanted_bytes, |ring_bytes| ring_bytes / 4)
    }

    /// Rings whose descriptors become readable at once, and not when they are a quarter full.
    pub fn waking_for_each_record(ring_bytes: usize) -> io::Result<Self> {
        Self::with_rings(ring_bytes, |_| 1)
    }

    fn with_rings(wanted_bytes: usize, watermark_bytes: fn(usize) -> usize) -> io::Result<Self> {
        let cpus = machine::online_cpus();
        let mut ring_bytes = 1 << wanted_bytes.max(procfs::page_bytes()).ilog2();
        let rings = loop {
            let ring = |&cpu: &u32| {
                let mut owner = dummy();
                owner.set_watermark(1);
                owner.wakeup_watermark = watermark_bytes(ring_bytes) as u32;
                io::Result::Ok(Ring::map(
                    cpu,
                    open(owner, Some(0), Some(cpu), -1)?,
                    ring_bytes,
                )?)
            };
            match cpus.iter().map(ring).collect() {
                Ok(rings) => break rings,
                Err(error)
                    if ring_bytes > 128 << 10
                        && matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) =>
                {
                    ring_bytes /= 2;
                }
                Err(error) => return Err(error),
            }
        };
        let mut counting = dummy();
        counting.read_format = sys::PERF_FORMAT_LOST.into();
        let counts_losses = open(counting, Some(0), None, -1).is_ok();
        Ok(Self {
            rings,
            sources: FxHashMap::default(),
            duplicates: Duplicates::default(),
            of_tasks: Vec::new(),
            opened: Vec::new(),
            unconnected: Vec::new(),
            disabled: Vec::new(),
            counts_losses,
        })
    }

    /// Opens an event on every CPU for each of `observed`, and gives their descriptors.
    pub fn add(
        &mut self,
        source: Source,
        attributes: perf_event_attr,
        observed: &[Observed],
        filter: Option<&str>,
    ) -> io::Result<Vec<i32>> {
        if observed.iter().all(Option::is_some) {
            self.of_tasks
                .push((source, attributes, filter.map(str::to_owned)));
        }
        self.open_on_each_cpu(source, attributes, observed, filter)
    }

    /// The attributes of those events that follow tasks and are among `sources`.
    pub fn attributes_of(&self, sources: &[Source]) -> impl Iterator<Item = perf_event_attr> {
        self.of_tasks
            .iter()
            .filter(|(source, ..)| sources.contains(source))
            .map(|&(_, attributes, _)| attributes)
    }

    /// Opens the events of [`add`](Self::add) on more threads, which may have inherited some of them already.
    pub fn add_threads(&mut self, threads: &[(u32, u32)]) -> io::Result<()> {
        self.duplicates.are_possible = true;
        let observed: Vec<Observed> = threads.iter().map(|&(_, tid)| Some(tid)).collect();
        for (source, attributes, filter) in self.of_tasks.clone() {
            self.open_on_each_cpu(source, attributes, &observed, filter.as_deref())?;
        }
        Ok(())
    }

    fn open_on_each_cpu(
        &mut self,
        source: Source,
        mut attributes: perf_event_attr,
        observed: &[Observed],
        filter: Option<&str>,
    ) -> io::Result<Vec<i32>> {
        if self.counts_losses {
            attributes.read_format = sys::PERF_FORMAT_LOST.into();
        }
        let filter = filter.map(CString::new).transpose()?;
        let mut added = Vec::new();
        for (tid, ring) in self.places(observed) {
            let Some(fd) = self.add_one(source, attributes, tid, ring, -1)? else {
                continue;
            };
            if let Some(filter) = &filter {
                // SAFETY: the kernel only reads the string.
                Errno::result(unsafe { ioctls::SET_FILTER(fd, filter.as_ptr().cast_mut()) })?;
            }
            added.push(fd);
        }
        Ok(added)
    }

    /// Each of `observed` with the index of each ring.
    pub fn places(&self, observed: &[Observed]) -> Vec<(Observed, usize)> {
        observed
            .iter()
            .flat_map(|&tid| (0..self.rings.len()).map(move |ring| (tid, ring)))
            .collect()
    }

    /// `None` if the thread has ended meanwhile.
    pub fn add_one(
        &mut self,
        source: Source,
        mut attributes: perf_event_attr,
        tid: Observed,
        ring: usize,
        leader: i32,
    ) -> io::Result<Option<i32>> {
        // A thread that starts just as its creator's event is switched on can inherit it switched off, for good. So an
        // event that follows tasks is on from the beginning, and stays silent until `start` gives it a ring.
        if tid.is_some() {
            attributes.set_inherit(1);
            attributes.set_disabled(0);
        }
        let event = match open(attributes, tid, Some(self.rings[ring].cpu), leader) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(None),
            other => other?,
        };
        let fd = event.as_raw_fd();
        let mut id = 0;
        // SAFETY: the descriptor is open, and `id` outlives the call.
        Errno::result(unsafe { ioctls::ID(fd, &mut id) })?;
        self.sources.insert(id, source);
        match tid {
            Some(tid) => {
                self.duplicates.add_event(id, source, tid);
                self.unconnected.push((fd, ring));
            }
            None => {
                self.connect(fd, ring)?;
                self.disabled.push(fd);
            }
        }
        self.opened.push(event);
        Ok(Some(fd))
    }

    fn connect(&self, fd: i32, ring: usize) -> io::Result<()> {
        let ring_fd = self.rings[ring].owner.as_raw_fd();
        // SAFETY: both descriptors are open.
        Errno::result(unsafe { ioctls::SET_OUTPUT(fd, ring_fd) })?;
        Ok(())
    }

    /// From now on, every event writes its records.
    pub fn start(&mut self) -> io::Result<()> {
        for (fd, ring) in std::mem::take(&mut self.unconnected) {
            self.connect(fd, ring)?;
        }
        for fd in std::mem::take(&mut self.disabled) {
            // SAFETY: the descriptor is open.
            unsafe { ioctls::ENABLE(fd, 0) };
        }
        Ok(())
    }

    pub fn stop(&self) {
        for event in &self.opened {
            // SAFETY: the descriptor is open.
            unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) };
        }
    }

    /// How many records the kernel has dropped. Its `PERF_RECORD_LOST` records do not add up to this, since the last of
    /// them is written only when another record follows.
    pub fn lost(&self) -> u64 {
        self.opened
            .iter()
            .filter_map(|event| read(event.as_raw_fd()))
            .map(|[_, lost]| lost)
            .sum()
    }
}
