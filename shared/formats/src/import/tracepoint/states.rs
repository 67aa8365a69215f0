//! The bits of `prev_state` have moved several times. Each kernel names its own in the print format of `sched_switch`.

use std::borrow::Cow;

#[derive(Debug, Clone)]
pub(super) struct StateNames(Vec<(u64, String)>);

impl StateNames {
    /// Collects the pairs in `__print_flags(…, { 1, "S" }, { 0x0002, "D" }, …)`.
    pub fn parse(print_format: &str) -> Option<Self> {
        let pairs = print_format.split('{').skip(1).filter_map(|pair| {
            let (bit, letter) = pair.split_once('}')?.0.split_once(',')?;
            let bit = bit.trim();
            let bit = bit
                .strip_prefix("0x")
                .map_or_else(|| bit.parse(), |hex| u64::from_str_radix(hex, 16))
                .ok()?;
            Some((bit, letter.trim().trim_matches('"').to_owned()))
        });
        let names = Self(pairs.collect());
        if names.0.is_empty() {
            None
        } else {
            Some(names)
        }
    }

    /// A state that has none of the named bits is runnable; the bit above them marks preemption.
    pub fn letters(&self, state: u64) -> Cow<'_, str> {
        let mut set = self
            .0
            .iter()
            .filter(|(bit, _)| state & bit != 0)
            .map(|(_, letter)| letter.as_str());
        let first = set.next().unwrap_or(if state == 0 { "R" } else { "R+" });
        let mut letters = Cow::from(first);
        for letter in set {
            letters = format!("{letters}|{letter}").into();
        }
        letters
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_bit_takes_its_name_from_the_kernel() {
        let old =
            StateNames::parse(r#"__print_flags(s, "|", { 1, "S"} , { 2, "D" }, { 128, "K" })"#)
                .unwrap();
        let new = StateNames::parse(r#"__print_flags(s, "|", { 0x0001, "S" }, { 0x0080, "I" })"#)
            .unwrap();
        assert_eq!(
            [0, 130, 1024].map(|state| old.letters(state)),
            ["R", "D|K", "R+"]
        );
        assert_eq!(
            [1, 128, 256].map(|state| new.letters(state)),
            ["S", "I", "R+"]
        );
    }
}
