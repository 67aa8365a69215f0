//! Reads the long lists of a file into no more memory than they took when they were written.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Task;

/// A list that has no spare room. A vector that grows has room for four items at least, and most tracks have one lane.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let mut grown = Vec::<T>::deserialize(deserializer)?;
    // Shrinking in place would leave a gap behind each list that is too small for the next.
    let mut exact = Vec::with_capacity(grown.len());
    exact.append(&mut grown);
    Ok(exact)
}

/// Tasks that share equal command lines. A file repeats the line for every thread of a process.
pub(super) fn tasks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Task>, D::Error> {
    deserializer.deserialize_seq(TasksVisitor)
}

struct TasksVisitor;

impl<'de> Visitor<'de> for TasksVisitor {
    type Value = Vec<Task>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of tasks")
    }

    fn visit_seq<Items: SeqAccess<'de>>(self, mut items: Items) -> Result<Self::Value, Items::Error> {
        let mut tasks = Vec::new();
        let mut known_lines = FxHashSet::<Arc<str>>::default();
        while let Some(mut task) = items.next_element::<Task>()? {
            if let Some(line) = &mut task.cmdline {
                match known_lines.get(line) {
                    Some(known) => *line = known.clone(),
                    None => _ = known_lines.insert(line.clone()),
                }
            }
            tasks.push(task);
        }
        Ok(tasks)
    }
}

/// Shared text is plain text in a file.
pub(super) mod shared_text {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(text: &Option<Arc<str>>, serializer: S) -> Result<S::Ok, S::Error> {
        text.as_deref().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<str>>, D::Error> {
        Ok(Option::<String>::deserialize(deserializer)?.map(Arc::from))
    }
}
