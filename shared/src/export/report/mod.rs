//! Pages to share: the viewer with a trace, a summary that needs no scripts, and an index of runs.

mod html;
mod index;
mod page;
mod summary;

pub use index::{Run, index_html};
pub use page::{Assets, Page};
pub(crate) use page::{GENERATOR, TRACE_TAG};
pub use summary::{Figures, Summary};
