//! Pages to share: the viewer with a trace, a summary that needs no scripts, and an index of runs.

mod comparison;
mod flame;
mod html;
mod index;
mod page;
mod summary;

pub use flame::flame_svg;
pub use index::{Run, index_html};
pub use page::{Assets, Page, before_embedded, before_linked, default_title, opening_view};
pub use summary::{Figures, Summary};
