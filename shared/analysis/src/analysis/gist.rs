//! Short forms of command lines, for sentences and labels.

const MAX_WHOLE_COMMAND_CHARS: usize = 36;

/// The arguments of a command line; of a long one, the file that it seems to work on.
pub fn command_gist(cmdline: &str) -> String {
    let arguments = cmdline
        .split_once(' ')
        .map_or("", |(_, arguments)| arguments);
    if arguments.len() <= MAX_WHOLE_COMMAND_CHARS {
        return arguments.to_owned();
    }
    let words: Vec<&str> = cmdline.split(' ').collect();
    let is_input = |pair: &&[&str]| {
        let extension = pair[1]
            .rsplit_once('.')
            .map_or("", |(_, extension)| extension);
        let is_file = extension.starts_with(char::is_alphabetic)
            && extension.chars().all(char::is_alphanumeric);
        is_file
            && !pair[1].starts_with('-')
            && !["-o", "-include", "-plugin", "-MF", "-MT", "-MD", "-MMD"].contains(&pair[0])
    };
    // A linker's first input is the C library's start-up code, which says nothing.
    let input = words
        .windows(2)
        .find(is_input)
        .filter(|pair| !pair[1].ends_with(".o"));
    let input = input
        .or(words.windows(2).find(|pair| pair[0] == "-o"))
        .and_then(|pair| pair[1].rsplit('/').next());
    input.map_or_else(|| arguments.to_owned(), |file| format!("… {file} …"))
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
