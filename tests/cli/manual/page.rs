//! Finds the examples, links and headings in a page of the manual.

use std::path::Path;

use crate::support::repository;

/// How the paragraph after an example begins, if the tests cannot run that example.
const NOT_RUN: &str = "*Not run by the manual's tests:";

const FENCE: &str = "```";

pub struct Page {
    pub blocks: Vec<Block>,
    /// The lines outside the blocks.
    prose: Vec<String>,
}

/// A fenced block of code.
pub struct Block {
    pub language: String,
    pub code: String,
    /// True if the page says why the tests do not run it.
    pub is_excused: bool,
}

impl Page {
    /// Reads the page at a path from the root of the repository.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let text = std::fs::read_to_string(repository().join(path)).unwrap();
        let mut blocks = Vec::new();
        let mut prose = Vec::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some(language) = line.strip_prefix(FENCE) else {
                let is_indented_code =
                    line.starts_with("    ") || line.trim_start().starts_with(FENCE);
                assert!(
                    !is_indented_code,
                    "an indented example would not be run: {line}"
                );
                prose.push(line.to_owned());
                continue;
            };
            let mut code = String::new();
            for line in lines.by_ref().take_while(|line| *line != FENCE) {
                code.push_str(line);
                code.push('\n');
            }
            let next_paragraph = lines.clone().find(|line| !line.is_empty());
            blocks.push(Block {
                language: language.to_owned(),
                code,
                is_excused: next_paragraph.is_some_and(|line| line.starts_with(NOT_RUN)),
            });
        }
        Self { blocks, prose }
    }

    /// The target of each link or image: `sql.md#tables` for `[SQL](sql.md#tables)`.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        let from_each_target = self.prose.iter().flat_map(|line| line.split("](").skip(1));
        from_each_target.map(|rest| rest.split_once(')').unwrap().0)
    }

    /// The anchor that GitHub gives each heading: `the-twl-format` for "The `.twl` format".
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose.iter().filter(|line| line.starts_with('#'));
        headings.map(|heading| {
            let title = heading.trim_start_matches('#').trim();
            let mut anchor = title.to_lowercase().replace(' ', "-");
            anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
            anchor
        })
    }
}
