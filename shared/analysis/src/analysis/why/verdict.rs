//! The findings of `why` for those who quote them: the recorder's summary, a report and the viewer.

use super::recall_or_answer;
use crate::Result;
use crate::analysis::Query;
use crate::table::{Cell, Link, Unit, printable};

pub struct Conclusion {
    /// The part of the wall time that it accounts for, from 0 to 1.
    pub share: f64,
    pub summary: String,
    pub evidence: Link,
}

impl Conclusion {
    pub fn share_for_people(&self) -> String {
        Cell::from(self.share).for_people(Unit::Share)
    }

    pub fn summary_for_people(&self) -> String {
        printable(&self.summary).into_owned()
    }
}

pub struct Verdict {
    /// The most costly comes first.
    pub conclusions: Vec<Conclusion>,
    pub notes: Vec<String>,
}

/// A file stores the findings as their table, so they are read back from that.
pub async fn verdict(query: Query) -> Result<Verdict> {
    let table = recall_or_answer(query).await?;
    let mut conclusions = Vec::new();
    for (index, row) in table.rows.iter().enumerate() {
        let summary = table.cell(index, "summary").as_str();
        conclusions.push(Conclusion {
            share: table.cell(index, "share").as_f64().unwrap_or_default(),
            summary: summary.unwrap_or_default().to_owned(),
            evidence: row.link,
        });
    }
    Ok(Verdict {
        conclusions,
        notes: table.notes,
    })
}
