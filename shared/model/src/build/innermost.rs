//! Divides a thread's time among its slices: each moment is the self time of the open slice that began last.
//!
//! Where slices nest, that is a slice's duration less that of its children. But real slices often do not. A tracer that
//! rounds its times lets a child end a microsecond after its parent, and an annotation such as PyTorch's `ProfilerStep`
//! begins in one function and ends in another. The rule still counts each moment once:
//!
//! ```text
//! time        0   10   20             80  90   100
//! step        [                                  ]    self time 10 + 10
//! linear          [                    ]              self time 10
//! addmm                [                   ]          self time 70
//! ```

use crate::time::Span;

/// `Place` is whatever the caller needs to find a slice again.
#[derive(Default)]
pub(crate) struct Innermost<Place> {
    /// The slices that will be innermost if no other begins, each with its end. The last is innermost now, the one
    /// before it takes over when it ends, and so on.
    heirs: Vec<(i64, Place)>,
}

impl<Place: Copy> Innermost<Place> {
    /// Slices must come in the order of their starts. `lose` is told how much self time each open slice loses to this one.
    #[inline]
    pub fn begin(&mut self, span: Span, place: Place, mut lose: impl FnMut(Place, i64)) {
        let mut taken_until_ns = span.start_ns;
        while let Some(&(end_ns, loser)) = self.heirs.last() {
            let until_ns = end_ns.min(span.end_ns);
            if until_ns > taken_until_ns {
                lose(loser, until_ns - taken_until_ns);
                taken_until_ns = until_ns;
            }
            if end_ns > span.end_ns {
                break;
            }
            self.heirs.pop();
        }
        self.heirs.push((span.end_ns, place));
    }
}
