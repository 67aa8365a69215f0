//! A command line as people read it, together with the bounds of its arguments.

use std::sync::Arc;

use super::Task;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct CommandLine {
    /// The arguments, joined by spaces.
    pub text: Arc<str>,
    /// The byte offsets in `text` of the spaces that are part of an argument, in order. `None` if the source gave
    /// only the text.
    pub inner_spaces: Option<Vec<u32>>,
}

impl CommandLine {
    pub fn from_arguments<T: AsRef<str>>(arguments: impl IntoIterator<Item = T>) -> Self {
        let mut text = String::new();
        let mut inner_spaces = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            if index > 0 {
                text.push(' ');
            }
            let argument = argument.as_ref();
            inner_spaces.extend(
                argument
                    .match_indices(' ')
                    .map(|(offset, _)| (text.len() + offset) as u32),
            );
            text.push_str(argument);
        }
        Self {
            text: text.into(),
            inner_spaces: Some(inner_spaces),
        }
    }

    /// The arguments, or `None` if their bounds are unknown.
    pub fn arguments(&self) -> Option<Vec<&str>> {
        let inner_spaces = self.inner_spaces.as_ref()?;
        let mut arguments = Vec::new();
        let mut start = 0;
        for (offset, _) in self.text.match_indices(' ') {
            if inner_spaces.binary_search(&(offset as u32)).is_err() {
                arguments.push(&self.text[start..offset]);
                start = offset + 1;
            }
        }
        arguments.push(&self.text[start..]);
        Some(arguments)
    }
}

impl Task {
    #[doc(hidden)]
    pub fn command_line(&self) -> Option<CommandLine> {
        Some(CommandLine {
            text: self.cmdline.clone()?,
            inner_spaces: self.inner_spaces.clone(),
        })
    }

    #[doc(hidden)]
    pub fn set_command_line(&mut self, line: Option<CommandLine>) {
        (self.cmdline, self.inner_spaces) = match line {
            Some(line) => (Some(line.text), line.inner_spaces),
            None => (None, None),
        };
    }

    /// Takes `line` only if the task has no command line yet.
    #[doc(hidden)]
    pub fn inherit_command_line(&mut self, line: Option<CommandLine>) {
        if self.cmdline.is_none() {
            self.set_command_line(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_come_back_with_their_spaces() {
        let arguments = ["sh", "-c", " é  b ", "", "last"];
        let line = CommandLine::from_arguments(arguments);

        assert_eq!(*line.text, arguments.join(" "));
        assert_eq!(line.arguments().unwrap(), arguments);
    }
}
