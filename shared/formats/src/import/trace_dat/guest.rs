//! The corrections that put the times of a guest's trace on its host's clock.
//!
//! While it records a guest, trace-cmd measures now and then how far each virtual CPU's clock is from the host's.

use crate::import::tracepoint::ByteOrder;

/// Between two measurements the offset changes evenly, rather than staying at the first.
const FLAG_INTERPOLATE: u64 = 1;

#[derive(Clone, Copy)]
struct Measurement {
    stamp: u64,
    offset: i64,
    /// The rate of the host's clock to the guest's is `scaling` over 2 to the power of `fraction_bits`.
    scaling: u64,
    fraction_bits: u64,
}

#[derive(Default)]
pub(super) struct HostClock {
    interpolates: bool,
    /// For each CPU, in time order.
    measurements: Vec<Vec<Measurement>>,
}

impl HostClock {
    /// Reads the option `TIME_SHIFT`. `None` if it is shorter than its counts say, so its size bounds the memory used.
    pub fn parse(mut option: &[u8], order: ByteOrder) -> Option<Self> {
        let mut next = |width: usize| order.unsigned(option.split_off(..width)?);
        let _host_trace_id = next(8)?;
        let interpolates = next(4)? & FLAG_INTERPOLATE != 0;

        let mut measurements = Vec::new();
        for _ in 0..next(4)? {
            let mut of_cpu = Vec::new();
            for _ in 0..next(4)? {
                of_cpu.push(Measurement {
                    stamp: next(8)?,
                    offset: 0,
                    scaling: 1,
                    fraction_bits: 0,
                });
            }
            for measurement in &mut of_cpu {
                measurement.offset = next(8)? as i64;
            }
            for measurement in &mut of_cpu {
                measurement.scaling = next(8)?;
            }
            measurements.push(of_cpu);
        }
        // Older versions of trace-cmd end here.
        for measurement in measurements.iter_mut().flatten() {
            measurement.fraction_bits = next(8).unwrap_or(0);
        }
        for of_cpu in &mut measurements {
            of_cpu.sort_by_key(|measurement| measurement.stamp);
            of_cpu.dedup_by_key(|measurement| measurement.stamp);
        }
        Some(Self {
            interpolates,
            measurements,
        })
    }

    /// What the host's clock read when that of `cpu` read `stamp`. Outside the measurements, the nearest two are used.
    #[inline]
    pub fn host_stamp(&self, cpu: u32, stamp: u64) -> u64 {
        let measurements = match self.measurements.get(cpu as usize).map(Vec::as_slice) {
            None | Some([]) => return stamp,
            Some([only]) => return stamp.wrapping_add_signed(only.offset),
            Some(several) => several,
        };
        let next = measurements.partition_point(|measurement| measurement.stamp <= stamp);
        let next = next.clamp(1, measurements.len() - 1);
        let before = measurements[next - 1];
        let after = measurements[next];

        let mut offset = i128::from(before.offset);
        if self.interpolates {
            let interval = i128::from(after.stamp - before.stamp);
            let elapsed = i128::from(stamp) - i128::from(before.stamp);
            let drift = elapsed.saturating_mul(i128::from(after.offset) - offset);
            offset = offset.saturating_add(drift.saturating_add(interval / 2) / interval);
        }
        let scaled =
            (u128::from(stamp) * u128::from(before.scaling)) >> before.fraction_bits.min(64);
        (scaled as u64).wrapping_add(offset as u64)
    }
}
