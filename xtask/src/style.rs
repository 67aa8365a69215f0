//! Finds statements that do several unrelated things at once, which clippy has no lint for.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, ExprAssign, ExprReturn, Local, Pat};
use walkdir::WalkDir;

/// Folders that hold no code of ours.
const SKIPPED: [&str; 3] = ["target", "node_modules", ".git"];

/// Prints each such statement in the Rust files under `root`, and fails if there are any.
pub fn check(root: &Path) -> Result<()> {
    let mut count = 0;
    let entries = WalkDir::new(root).sort_by_file_name().into_iter();
    for entry in
        entries.filter_entry(|entry| !SKIPPED.iter().any(|name| entry.file_name() == *name))
    {
        let path = entry?.into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = path.strip_prefix(root)?.display();
        let faults = faults_in(&fs::read_to_string(&path)?)
            .with_context(|| format!("could not parse {name}"))?;
        for (line, advice) in faults {
            eprintln!("{name}:{line}: {advice}");
            count += 1;
        }
    }
    ensure!(count == 0, "{count} statements need writing out");
    Ok(())
}

/// The line of each, and what to write in its place.
fn faults_in(code: &str) -> syn::Result<Vec<(usize, &'static str)>> {
    let mut finder = Finder::default();
    finder.visit_file(&syn::parse_file(code)?);
    Ok(finder.faults)
}

#[derive(Default)]
struct Finder {
    faults: Vec<(usize, &'static str)>,
}

impl Visit<'_> for Finder {
    fn visit_local(&mut self, local: &Local) {
        let pattern = match &local.pat {
            Pat::Type(typed) => &*typed.pat,
            other => other,
        };
        // `let (Some(a), Some(b)) = (a, b) else { … }` is one test of two things, and may stay.
        let is_given_a_tuple = local
            .init
            .as_ref()
            .is_some_and(|init| init.diverge.is_none() && matches!(*init.expr, Expr::Tuple(_)));
        if matches!(pattern, Pat::Tuple(_)) && is_given_a_tuple {
            self.faults
                .push((local.span().start().line, "write a `let` for each name"));
        }
        visit::visit_local(self, local);
    }

    fn visit_expr_assign(&mut self, assignment: &ExprAssign) {
        if matches!(
            (&*assignment.left, &*assignment.right),
            (Expr::Tuple(_), Expr::Tuple(_))
        ) {
            self.faults.push((
                assignment.span().start().line,
                "write an assignment for each place",
            ));
        }
        visit::visit_expr_assign(self, assignment);
    }

    fn visit_expr_return(&mut self, returning: &ExprReturn) {
        if matches!(returning.expr.as_deref(), Some(Expr::Assign(_))) {
            self.faults.push((
                returning.span().start().line,
                "assign first, and then return",
            ));
        }
        visit::visit_expr_return(self, returning);
    }
}
