//! Builds the viewer, and checks the style of the code. Run it as `cargo xtask`.

mod bundle;
mod style;
mod toolchain;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use toolchain::{TARGET, Toolchain, run};

const USAGE: &str = "usage: cargo xtask TASK
  viewer           build the viewer into target/viewer; KEEP_NAMES=1 keeps function names, for a profiler
  viewer --quick   the same, incrementally and barely optimised
  viewer --assets  only copy the page, the styles and the example there
  bundle           build the viewer and refresh agent/viewer, which the agent embeds
  bundle --check   fail if agent/viewer was built from other sources
  clippy-wasm      lint the viewer's crates
  style            find statements that do several unrelated things";

const QUICK: [&str; 5] = [
    "lto=false",
    "package.tracewell.opt-level=1",
    "package.tracewell.incremental=true",
    "package.tracewell-web.opt-level=0",
    "package.tracewell-web.incremental=true",
];

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .context("xtask lies outside a workspace")?;
    let target =
        env::var_os("CARGO_TARGET_DIR").map_or(Ok(root.join("target")), std::path::absolute)?;
    let build = Build {
        root,
        cargo_folder: target.join("wasm"),
        output: target.join("viewer"),
    };
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["viewer"] => build.viewer(&Toolchain::find_or_install()?, &[]),
        ["viewer", "--quick"] => build.viewer(&Toolchain::find_or_install()?, &QUICK),
        ["viewer", "--assets"] => build.copy_assets(),
        ["bundle"] => {
            let toolchain = Toolchain::find_or_install()?;
            build.viewer(&toolchain, &[])?;
            bundle::write(root, &build.output, &toolchain.version()?)
        }
        ["bundle", "--check"] => bundle::check(root),
        ["style"] => style::check(root),
        ["clippy-wasm"] => {
            let mut clippy =
                Toolchain::find_or_install()?.cargo("clippy", root, &build.cargo_folder)?;
            run(clippy.args(["--profile=viewer", "--", "--no-deps", "--deny=warnings"]))
        }
        _ => bail!(USAGE),
    }
}

struct Build<'a> {
    root: &'a Path,
    cargo_folder: PathBuf,
    output: PathBuf,
}

impl Build<'_> {
    fn viewer(&self, toolchain: &Toolchain, overrides: &[&str]) -> Result<()> {
        let mut cargo = toolchain.cargo("build", self.root, &self.cargo_folder)?;
        cargo.arg("--profile=viewer");
        run(cargo.args(
            overrides
                .iter()
                .map(|setting| format!("--config=profile.viewer.{setting}")),
        ))?;

        let keeps_names = !overrides.is_empty() || env::var_os("KEEP_NAMES").is_some();
        let script = [
            self.bind("tracewell_web", "viewer", "wasm_bindgen", keeps_names)?,
            self.bind("tracewell_sql", "sql", "sql_bindgen", false)?,
            fs::read_to_string(self.root.join("web/assets/boot.js"))?,
        ];
        fs::write(self.output.join("viewer.js"), script.concat())?;
        self.copy_assets()?;
        println!("{}", self.output.display());
        Ok(())
    }

    /// Writes `NAME.wasm`, and gives the script that declares its bindings as `global`.
    fn bind(&self, library: &str, name: &str, global: &str, keeps_names: bool) -> Result<String> {
        let mut bindings = wasm_bindgen_cli_support::Bindgen::new();
        bindings
            .input_path(
                self.cargo_folder
                    .join(TARGET)
                    .join(format!("viewer/{library}.wasm")),
            )
            .out_name(name);
        bindings
            .no_modules(true)?
            .no_modules_global(global)?
            .omit_default_module_path(true)
            .typescript(false);
        bindings
            .remove_name_section(!keeps_names)
            .remove_producers_section(true)
            .generate(&self.output)?;
        fs::rename(
            self.output.join(format!("{name}_bg.wasm")),
            self.output.join(format!("{name}.wasm")),
        )?;
        let path = self.output.join(format!("{name}.js"));
        let script = fs::read_to_string(&path)?;
        fs::remove_file(path)?;
        Ok(script)
    }

    fn copy_assets(&self) -> Result<()> {
        fs::create_dir_all(&self.output)?;
        fs::copy(self.root.join("index.html"), self.output.join("index.html"))?;
        fs::copy(
            self.root.join("web/assets/example.twl"),
            self.output.join("example.twl"),
        )?;
        let mut sheets = Vec::new();
        for entry in walkdir::WalkDir::new(self.root.join("web/assets/styles"))
            .min_depth(1)
            .sort_by_file_name()
        {
            sheets.push(fs::read_to_string(entry?.path())?);
        }
        Ok(fs::write(
            self.output.join("viewer.css"),
            sheets.join("\n"),
        )?)
    }
}
