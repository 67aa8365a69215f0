//! Finds, or installs, a Rust toolchain that can build for wasm32.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const TARGET: &str = "wasm32-unknown-unknown";
const PRIVATE_VERSION: &str = "1.96.0";

pub struct Toolchain {
    /// Where its programs are; `None` for the active toolchain.
    bin: Option<PathBuf>,
}

impl Toolchain {
    pub fn find_or_install() -> Result<Self> {
        let active = Self { bin: None };
        if active.has_target() {
            return Ok(active);
        }
        let prefix = home_folder("XDG_CACHE_HOME", ".cache")?
            .join(format!("tracewell/rust-{PRIVATE_VERSION}"));
        let private = Self {
            bin: Some(prefix.join("bin")),
        };
        if private.has_target() {
            return Ok(private);
        }
        if Command::new("micromamba")
            .arg("--version")
            .output()
            .is_err()
        {
            eprintln!("The active toolchain has no {TARGET} target; adding it with rustup.");
            run(Command::new("rustup").args(["target", "add", TARGET]))?;
            return Ok(active);
        }
        eprintln!(
            "The active toolchain has no {TARGET} target; installing one that has in {}.",
            prefix.display()
        );
        let packages = [
            format!("rust={PRIVATE_VERSION}"),
            format!("rust-std-{TARGET}={PRIVATE_VERSION}"),
        ];
        run(Command::new("micromamba")
            .args(["create", "-qy", "-c", "conda-forge", "-p"])
            .arg(&prefix)
            .args(packages))?;
        Ok(private)
    }

    pub fn version(&self) -> Result<String> {
        self.rustc_prints(&["--version"])
    }

    /// `cargo SUBCOMMAND` for the viewer's crates, with flags that keep this machine's paths out of the module.
    pub fn cargo(&self, subcommand: &str, root: &Path, target_folder: &Path) -> Result<Command> {
        let has_clang = Command::new("clang").arg("--version").output().is_ok();
        ensure!(
            has_clang,
            "SQLite is compiled for the viewer with clang; on Debian, `apt-get install clang llvm`"
        );
        // `erase_components` makes leptos box its views, which halves both the build time and the module.
        let mut flags = vec![
            "-Ctarget-feature=+simd128,+bulk-memory".to_owned(),
            "--cfg=erase_components".to_owned(),
        ];
        // The registries' folders exist only once their crates are unpacked, which `metadata` does.
        let mut unpack = self.command("cargo")?;
        unpack.current_dir(root).args([
            "metadata",
            "--locked",
            "--format-version=1",
            "--filter-platform",
            TARGET,
        ]);
        run(unpack.stdout(std::process::Stdio::null()))?;
        let registries = home_folder("CARGO_HOME", ".cargo")?.join("registry/src");
        let mut registries: Vec<_> = registries
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|e| e.path())
            .collect();
        registries.sort();
        flags.extend(
            registries
                .iter()
                .map(|path| format!("--remap-path-prefix={}=crates", path.display())),
        );

        let mut cargo = self.command("cargo")?;
        cargo
            .current_dir(root)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        cargo.args([
            subcommand,
            "--locked",
            "--package=tracewell-web",
            "--package=tracewell-sql",
            "--target",
            TARGET,
        ]);
        cargo.arg("--target-dir").arg(target_folder);
        Ok(cargo)
    }

    fn command(&self, program: &str) -> Result<Command> {
        let Some(bin) = &self.bin else {
            return Ok(Command::new(program));
        };
        let path = env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new(bin.join(program));
        command.env(
            "PATH",
            env::join_paths([bin.clone()].into_iter().chain(env::split_paths(&path)))?,
        );
        // These describe the toolchain that runs this task. Cargo would look for `cargo-clippy` in its home first.
        for name in ["CARGO", "RUSTC", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        Ok(command)
    }

    fn rustc_prints(&self, arguments: &[&str]) -> Result<String> {
        let output = self
            .command("rustc")?
            .args(arguments)
            .output()
            .context("could not run rustc")?;
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    fn has_target(&self) -> bool {
        let libraries = self.rustc_prints(&["--print=target-libdir", "--target", TARGET]);
        libraries.is_ok_and(|folder| Path::new(&folder).is_dir())
    }
}

fn home_folder(variable: &str, default: &str) -> Result<PathBuf> {
    let chosen = env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from);
    chosen
        .or_else(|| Some(env::home_dir()?.join(default)))
        .with_context(|| format!("set {variable} or HOME"))
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command
        .status()
        .with_context(|| format!("could not run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
