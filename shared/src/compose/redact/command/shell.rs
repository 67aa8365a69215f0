//! Splits text into words, as a POSIX shell does. It expands nothing, and accepts any text.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// `raw` is as it was written, and `value` is without its quotes and escapes.
    Word {
        raw: &'a str,
        value: String,
    },
    Space(&'a str),
    /// What ends a command: `;`, `&`, `|`, a parenthesis or a line end.
    Separator(&'a str),
    /// `>`, `2>&`, `<<<` and the like. The next word is its target.
    Redirection(&'a str),
    /// A comment, or all that follows the start of a here-document.
    Data(&'a str),
}

/// The tokens cover the whole text, in order.
pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    let mut has_here_document = false;
    while let Some(first) = rest.chars().next() {
        let length = if let Some(length) = redirection_length(rest) {
            let operator = &rest[..length];
            has_here_document |= operator.contains("<<") && !operator.contains("<<<");
            tokens.push(Token::Redirection(operator));
            length
        } else if first == '\n' && has_here_document {
            tokens.extend([Token::Separator(&rest[..1]), Token::Data(&rest[1..])]);
            rest.len()
        } else if ";&|()\n".contains(first) {
            tokens.push(Token::Separator(&rest[..1]));
            1
        } else if first == ' ' || first == '\t' || rest.starts_with("\\\n") {
            let length = if first == '\\' { 2 } else { 1 };
            tokens.push(Token::Space(&rest[..length]));
            length
        } else if first == '#' {
            let length = rest.find('\n').unwrap_or(rest.len());
            tokens.push(Token::Data(&rest[..length]));
            length
        } else {
            let (length, value) = read_word(rest);
            tokens.push(Token::Word { raw: &rest[..length], value });
            length
        };
        rest = &rest[length..];
    }
    tokens
}

fn redirection_length(text: &str) -> Option<usize> {
    let descriptor = usize::from(text.starts_with(|first: char| first.is_ascii_digit() || first == '&'));
    let operators = ["<<<", "<<-", "<<", ">>", ">&", "<&", ">|", "<>", "<", ">"];
    let operator = operators.iter().find(|operator| text[descriptor..].starts_with(**operator))?;
    Some(descriptor + operator.len())
}

/// The length and value of the word that `text` starts with. A quote that is never closed runs to the end.
fn read_word(text: &str) -> (usize, String) {
    let mut value = String::new();
    let mut letters = text.char_indices().peekable();
    // What closes each open quote or substitution, the innermost last.
    let mut closers: Vec<char> = Vec::new();
    // Inside `$'…'`, unlike `'…'`, a backslash escapes.
    let mut has_escapes = false;
    while let Some((offset, letter)) = letters.next() {
        let closer = closers.last().copied();
        let previous = text[..offset].chars().next_back();
        match letter {
            _ if closer == Some(letter) => {
                closers.pop();
                value.extend(Some(letter).filter(|letter| !"'\"".contains(*letter)));
            }
            _ if closer == Some('\'') && !(has_escapes && letter == '\\') => value.push(letter),
            '\\' => {
                let escaped = letters.next_if(|&(_, next)| closer != Some('"') || "$`\"\\\n".contains(next));
                value.extend(Some(escaped.map_or('\\', |(_, next)| next)).filter(|&letter| letter != '\n'));
            }
            '\'' | '"' if closer != Some('"') => {
                has_escapes = previous == Some('$');
                closers.push(letter);
            }
            '`' => {
                closers.push('`');
                value.push(letter);
            }
            // A substitution, or the items of an array, are part of the word.
            '(' if previous == Some('$') || closer == Some(')') || (closer.is_none() && previous == Some('=')) => {
                closers.push(')');
                value.push(letter);
            }
            '{' if previous == Some('$') => {
                closers.push('}');
                value.push(letter);
            }
            _ if closer.is_none() && " \t\n;&|()<>".contains(letter) => return (offset, value),
            _ => value.push(letter),
        }
    }
    (text.len(), value)
}

/// Splits a command line of which only the text is known. Quotes keep a word together, and stay in it. Backslashes
/// are ordinary, as they are in Windows paths.
pub(super) fn loose_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut quote = None;
    for (offset, letter) in text.char_indices() {
        match (quote, letter) {
            (None, ' ') => {
                words.push(&text[start..offset]);
                start = offset + 1;
            }
            (None, '"' | '\'') => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
    }
    words.push(&text[start..]);
    words
}

/// The word without the quotes around it, if it has any.
pub(super) fn unquoted(word: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| word.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(word)
}

/// In quotes, if it would otherwise not read as one word.
pub(super) fn quoted(word: &str) -> String {
    if word.contains(|letter: char| letter.is_whitespace() || ";&|()<>'\"".contains(letter)) {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        word.to_owned()
    }
}
