//! What the name of a slice suggests.

/// A slice whose name has one of these words is probably a wait.
const WAITING_WORDS: [&str; 14] = [
    "await",
    "epoll",
    "futex",
    "idle",
    "idling",
    "nanosleep",
    "park",
    "recv",
    "sleep",
    "sleeping",
    "synchronize",
    "usleep",
    "wait",
    "waiting",
];
/// These words mean a wait only together. `join` alone may be a database's or a path's.
const WAITING_PAIRS: [[&str; 2]; 9] = [
    ["thread", "join"],
    ["pthread", "join"],
    ["lock", "acquire"],
    ["mutex", "lock"],
    ["queue", "get"],
    ["queue", "pop"],
    ["queue", "take"],
    ["select", "poll"],
    ["select", "select"],
];

/// A guess, so it only decides what is worth reporting. No sentence says that a slice is a wait.
pub fn suggests_waiting(name: &str) -> bool {
    // Python's tracers add the file, as in `run (/lib/wait.py:3)`. A build step is named after a file.
    let function = name.split(" (").next().unwrap_or(name);
    if function.contains('/') {
        return false;
    }
    let words = words_of(function);
    let is_waiting_pair = |pair: &[String]| {
        let mut known = WAITING_PAIRS.iter();
        known.any(|known| pair == known || [&pair[1], &pair[0]] == *known)
    };
    matches!(function, "poll" | "select" | "join" | "accept")
        || words
            .iter()
            .any(|word| WAITING_WORDS.contains(&word.as_str()))
        || words.windows(2).any(is_waiting_pair)
}

/// The words of an identifier in lower case: `cudaStreamWait_v2` has `cuda`, `stream`, `wait` and `v`.
pub fn words_of(identifier: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for char in identifier.chars() {
        if char.is_alphabetic() {
            let begins_word =
                !previous.is_alphabetic() || (previous.is_lowercase() && char.is_uppercase());
            match words.last_mut() {
                Some(word) if !begins_word => word.extend(char.to_lowercase()),
                _ => words.push(char.to_lowercase().collect()),
            }
        }
        previous = char;
    }
    words
}
