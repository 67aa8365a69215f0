//! What is known about the arguments of common programs.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::words::{is_among, is_common};

/// Their arguments are files and settings, and they take no credentials.
const FILE_TOOLS: &str = "ar as basename bison bzip cat cc cc1 cc1obj cc1plus c++ cd chmod clang clang++ clang-cl \
    clippy-driver cmp collect2 cp cpp dd df diff dirname du dwp f951 flex g++ gcc gfortran gmake gunzip gzip head \
    javac kill ld ld.bfd ld.gold ld.lld lld ln ls lto-wrapper lto1 lz make md5sum mkdir mktemp mold mv nasm ninja nm nvcc \
    objcopy objdump pigz ptxas ranlib readelf readlink realpath rm rmdir rustc rustdoc rustfmt seq sha1sum sha256sum sleep \
    sort stat strip tail tar tee touch truncate tsc uname uniq wc xz yacc zstd";

const SHELLS: &str = "ash bash dash fish ksh mksh sh zsh";

/// They run another program that their arguments name.
const WRAPPERS: &str = "agent bundle busybox bwrap ccache chroot chrt command conda distcc doas docker env eval exec find \
    flock gdb hyperfine ionice kubectl libtool ltrace mpiexec mpirun nice nohup npx nsenter numactl parallel perf podman \
    poetry pyenv runuser rustup sccache script setpriv setsid srun ssh sshpass stdbuf strace su sudo systemd-run taskset \
    time timeout unshare uv valgrind watch xargs";

/// Their first argument is a subcommand.
const WITH_SUBCOMMANDS: &str = "agent apt apt-get aws az bazel brew bun bundle cargo conda deno dnf docker dotnet gcloud \
    gh git go gradle gradlew helm kubectl meson mvn npm openssl perf pip pnpm podman poetry pyenv rustup systemctl \
    terraform uv yarn";

/// None of their own one-letter options takes a credential.
const WITHOUT_SECRET_LETTERS: &str = "cargo cmake ctest find git go grep node perl ps pytest python ruby set strace time \
    xargs";

/// Their arguments are data, which is often piped into a password prompt.
const PRINTERS: &str = "echo expect printf yes";

/// A shell's own commands and small utilities, whose operands are no credentials.
const UTILITIES: &str = ". : [ [[ awk break case continue cut date done esac exit false fi for install jq pwd read \
    return sed shift source test tr trap true ulimit umask unset wait which }";

/// Nothing is known about these but that they are programs.
const OTHERS: &str = "curl export gpg java keytool ldapsearch local mariadb mongo mongosh mysql mysqldump php psql \
    redis-cli rsync scp sqlcmd sqlite unzip wget zip";

/// Names of programs that are everyday words too, which the vocabulary lacks or which have subcommands.
const EVERYDAY_WORDS: &str = ". : [ [[ agent as break bundle case continue cut date done expect fi go perf return \
    shift tail touch trap truncate }";

static LISTED: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    let lists = [
        FILE_TOOLS,
        SHELLS,
        WRAPPERS,
        WITH_SUBCOMMANDS,
        WITHOUT_SECRET_LETTERS,
        PRINTERS,
        UTILITIES,
        OTHERS,
    ];
    lists.iter().flat_map(|list| list.split(' ')).collect()
});

/// The options after which any word is the name of a module, a package or the like.
const NAMING_OPTIONS: [(&str, &str); 4] = [
    ("python", "-m"),
    (
        "cargo",
        "-p --package --bin --example --test --bench --features --target --profile",
    ),
    ("rustc", "--cfg --check-cfg -C -L -l -Z --extern"),
    ("cmake", "-G --target --preset"),
];

/// The one-letter options that take a credential, besides `-p` and `-P`.
const SECRET_LETTERS: [(&str, &str); 5] = [
    ("curl", "bEuU"),
    ("ldap", "w"),
    ("openssl", "kK"),
    ("redis-", "a"),
    ("smbclient", "U"),
];

/// A program, by its name without folder, version or target. The default is a program of which nothing is known.
#[derive(Debug, Clone, Default)]
pub(super) struct Program {
    name: String,
    pub is_file_tool: bool,
    pub is_shell: bool,
    pub is_wrapper: bool,
    pub has_subcommands: bool,
    pub has_no_secret_letters: bool,
    pub is_printer: bool,
    pub is_utility: bool,
    /// True if it is known to take no credential as an operand, unless a word such as `login` comes first.
    pub has_plain_operands: bool,
}

impl Program {
    /// `None` if the program at `path` is in none of the lists.
    pub fn find(path: &str) -> Option<Self> {
        let file = file_name(path).to_ascii_lowercase();
        let file = file.strip_suffix(".exe").unwrap_or(&file);
        // `python3.12` is `python`, and `x86_64-linux-gnu-gcc-12` is `gcc`.
        let unversioned =
            file.trim_end_matches(|letter: char| letter.is_ascii_digit() || ".-".contains(letter));
        let toolchain_part = [
            "-gnu-",
            "-gnueabihf-",
            "-musl-",
            "-eabi-",
            "-elf-",
            "-mingw32-",
            "llvm-",
            "rust-",
        ]
        .iter()
        .find_map(|prefix| Some(unversioned.split_once(prefix)?.1));
        let name = [file, unversioned]
            .into_iter()
            .chain(toolchain_part)
            .find(|name| LISTED.contains(name))?;
        Some(Self {
            name: name.to_owned(),
            is_file_tool: is_among(FILE_TOOLS, name),
            is_shell: is_among(SHELLS, name),
            is_wrapper: is_among(WRAPPERS, name),
            has_subcommands: is_among(WITH_SUBCOMMANDS, name),
            has_no_secret_letters: is_among(WITHOUT_SECRET_LETTERS, name),
            is_printer: is_among(PRINTERS, name),
            is_utility: is_among(UTILITIES, name),
            has_plain_operands: !is_among(OTHERS, name),
        })
    }

    pub fn at(path: &str) -> Self {
        Self::find(path).unwrap_or_else(|| Self {
            name: file_name(path).to_owned(),
            ..Self::default()
        })
    }

    /// What is still known once the arguments are no longer the program's own.
    pub fn handing_over(&self) -> Self {
        Self {
            is_wrapper: self.is_wrapper,
            ..Self::default()
        }
    }

    /// Whether the name, met in a sentence, surely means the program.
    pub fn has_distinctive_name(&self) -> bool {
        (self.has_subcommands || !is_common(&self.name)) && !is_among(EVERYDAY_WORDS, &self.name)
    }

    /// Whether the options after its first operand belong to a script, of which nothing is known.
    pub fn is_interpreter(&self) -> bool {
        self.is_shell || is_among("node perl python ruby", &self.name)
    }

    pub fn takes_name_after(&self, option: &str) -> bool {
        let is_listed = |options: &str| options.split(' ').any(|listed| listed == option);
        NAMING_OPTIONS
            .iter()
            .any(|(program, options)| self.name == *program && is_listed(options))
    }

    pub fn takes_secret_after(&self, letter: char) -> bool {
        let is_its_own = |(prefix, letters): &(&str, &str)| {
            self.name.starts_with(prefix) && letters.contains(letter)
        };
        "pP".contains(letter) || SECRET_LETTERS.iter().any(is_its_own)
    }
}

pub(in crate::compose::redact) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
