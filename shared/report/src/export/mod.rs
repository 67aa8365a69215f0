//! Every format that we write. Each entry of [`ALL`] is a `--to` value and an item of the Export menu.

pub mod relational;
pub mod report;
mod summaries;
#[cfg(test)]
mod tests;
mod twl;
#[cfg(test)]
mod twl_tests;

use tracewell_formats::export::{
    Exporter, Omissions, btf, chrome, edges, labels, omissions, perfetto, qtd, schedule,
};
pub use twl::{is_twl, write_twl};

pub const ALL: &[Exporter] = &[
    twl::EXPORTER,
    chrome::EXPORTER,
    perfetto::EXPORTER,
    btf::EXPORTER,
    qtd::EXPORTER,
    // Before the format that takes any other CSV file.
    summaries::MEM,
    summaries::STAT,
    summaries::FOLDED,
];

pub fn find(name: &str) -> Option<&'static Exporter> {
    ALL.iter().find(|exporter| exporter.name == name)
}

pub fn for_file_name(name: &str) -> Option<&'static Exporter> {
    ALL.iter().find(|exporter| {
        exporter
            .extensions
            .iter()
            .any(|extension| name.ends_with(extension))
    })
}
