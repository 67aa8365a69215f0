//! Short forms of command lines, for sentences and labels.

const MAX_WHOLE_COMMAND_CHARS: usize = 36;

/// Flags of compilers and linkers that are followed by a file which is not the input.
const FLAGS_WITH_OTHER_FILES: [&str; 7] =
    ["-o", "-include", "-plugin", "-MF", "-MT", "-MD", "-MMD"];

/// Gives the arguments of a short command line. Of a long one, it gives only the file that the command seems to work on.
pub fn command_gist(cmdline: &str) -> String {
    let arguments = cmdline
        .split_once(' ')
        .map_or("", |(_, arguments)| arguments);
    if arguments.len() > MAX_WHOLE_COMMAND_CHARS
        && let Some(path) = main_file(cmdline)
    {
        let name = path.rsplit('/').next().unwrap_or(path);
        return format!("… {name} …");
    }
    arguments.to_owned()
}

/// The first input file, or else the output file.
pub(super) fn main_file(cmdline: &str) -> Option<&str> {
    let words: Vec<&str> = cmdline.split(' ').collect();
    let mut with_previous = words.windows(2).map(|pair| (pair[0], pair[1]));
    let input = with_previous.clone().find(|&(previous, word)| {
        looks_like_file(word) && !FLAGS_WITH_OTHER_FILES.contains(&previous)
    });
    match input {
        // A linker's first input is the C library's start-up code, which says nothing about the work.
        Some((_, file)) if !file.ends_with(".o") => Some(file),
        _ => with_previous
            .find(|&(previous, _)| previous == "-o")
            .map(|(_, file)| file),
    }
}

fn looks_like_file(word: &str) -> bool {
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    !word.starts_with('-')
        && extension.starts_with(char::is_alphabetic)
        && extension.chars().all(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_is_known_by_its_input() {
        let compile = "/usr/lib/gcc/cc1 -quiet -MD out/a.d -imultiarch x86_64-linux-gnu src/parser.c -o /tmp/ccX1.s";

        assert_eq!(command_gist(compile), "… parser.c …");
        assert_eq!(
            command_gist(
                "ld -plugin /usr/lib/lto.so --build-id -pie -o bin/app /usr/lib/Scrt1.o a.o"
            ),
            "… app …"
        );
        assert_eq!(command_gist("make -j2 all"), "-j2 all");
    }
}
