//! The differential flame graph as a picture that stands alone. It has no scripts.

use super::html::escape;
use crate::analysis::stacks::TreeChanges;
use crate::palette::{Ink, Theme, ink_of_growth};
use crate::table::printable;

const WIDTH: f64 = 1200.0;
const ROW_HEIGHT: u32 = 18;
const MIN_FRAME_WIDTH: f64 = 0.5;
const MIN_LABEL_WIDTH: f64 = 20.0;

pub fn flame_svg(changes: &TreeChanges) -> String {
    let tree = &changes.tree;
    let scale = WIDTH / tree.total.max(1) as f64;
    let frame = |row: u32, offset: i64, weight: i64, name: &str, sides: [f64; 2]| {
        let x = offset as f64 * scale;
        let y = row * ROW_HEIGHT;
        let width = weight as f64 * scale;
        let name = escape(&printable(name));
        let amounts = changes.describe(sides);
        let fill = Theme::Light.css(ink_of_growth(TreeChanges::growth(sides)));
        let label = if width >= MIN_LABEL_WIDTH {
            format!(r#"<text x="4" y="13">{name}</text>"#)
        } else {
            String::new()
        };
        // Each frame is an `svg` element of its own, which clips the label.
        format!(
            r#"<svg x="{x:.1}" y="{y}" width="{width:.1}" height="{ROW_HEIGHT}" style="overflow:hidden"><title>{name}: {amounts}</title><rect width="{width:.1}" height="{ROW_HEIGHT}" fill="{fill}" stroke="white"/>{label}</svg>
"#
        )
    };
    // Row 0 is the caption, and row 1 the frame for all stacks.
    let mut frames = frame(1, 0, tree.total, "all", changes.all);
    let mut rows = 2;
    for (node, &sides) in tree.nodes.iter().zip(&changes.totals) {
        if node.total as f64 * scale >= MIN_FRAME_WIDTH {
            frames += &frame(
                node.depth + 2,
                node.offset,
                node.total,
                &tree.functions[node.function as usize].name,
                sides,
            );
            rows = rows.max(node.depth + 3);
        }
    }
    let height = rows * ROW_HEIGHT;
    let all = changes.describe(changes.all);
    let ink = Theme::Light.css(Ink::TEXT);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" style="font:12px system-ui,sans-serif;color:{ink};fill:{ink};background:white">
<text x="4" y="13">From {all}. Red grew and blue shrank; a frame is as wide as its stacks on their heavier side.</text>
{frames}</svg>
"#
    )
}
