//! Turns the nested tree under `head` into a list of nodes.
//!
//! The JSON is as deep as the deepest stack, which is more than a recursive parser can follow. So
//! this finds the text of each node, cuts its children out, and parses what is left: of
//! `{"id": 1, "children": [{"id": 2}], "url": ""}`, it parses `{"id": 2}` and then
//! `{"id": 1, "children": [], "url": ""}`.

use std::ops::Range;

use super::nodes::Node;
use crate::import::json::{Token, Tokens};

/// What an open bracket began.
enum Bracket {
    Node,
    Children,
    Other,
}

struct OpenNode {
    start: usize,
    /// The text between the brackets of its list of children.
    children_text: Range<usize>,
    child_ids: Vec<i64>,
}

/// `text` must be valid JSON.
pub fn nodes(text: &str) -> serde_json::Result<Vec<Node>> {
    let mut nodes = Vec::new();
    let mut brackets = Vec::new();
    let mut open_nodes = Vec::<OpenNode>::new();
    let mut before = Token::Comma;
    for (offset, token) in Tokens::of(text) {
        let is_head = before == Token::Key("head") && open_nodes.is_empty();
        let is_children = before == Token::Key("children");
        before = token;
        match (token, brackets.last(), open_nodes.last_mut()) {
            (Token::OpenObject, outside, _)
                if is_head || matches!(outside, Some(Bracket::Children)) =>
            {
                brackets.push(Bracket::Node);
                open_nodes.push(OpenNode {
                    start: offset,
                    children_text: offset..offset,
                    child_ids: Vec::new(),
                });
            }
            (Token::OpenArray, Some(Bracket::Node), Some(node)) if is_children => {
                brackets.push(Bracket::Children);
                node.children_text = offset + 1..offset + 1;
            }
            (Token::OpenObject | Token::OpenArray, ..) => brackets.push(Bracket::Other),
            (Token::Close, Some(Bracket::Children), Some(node)) => {
                brackets.pop();
                node.children_text.end = offset;
            }
            (Token::Close, Some(Bracket::Node), Some(open)) => {
                let mut node: Node = serde_json::from_str(&format!(
                    "{}{}",
                    &text[open.start..open.children_text.start],
                    &text[open.children_text.end..=offset]
                ))?;
                // Nodes that no sample refers to may have no id. V8's own are positive.
                let id = *node.id.get_or_insert(-1 - nodes.len() as i64);
                node.children = Some(std::mem::take(&mut open.child_ids));
                nodes.push(node);
                brackets.pop();
                open_nodes.pop();
                match open_nodes.last_mut() {
                    Some(parent) => parent.child_ids.push(id),
                    None => break,
                }
            }
            (Token::Close, ..) => _ = brackets.pop(),
            (Token::Comma | Token::Key(_), ..) => {}
        }
    }
    Ok(nodes)
}
