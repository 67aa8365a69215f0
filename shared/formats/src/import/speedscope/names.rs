//! The format has no threads or processes, so producers put those in the name of a profile.

#[derive(Debug, Default, PartialEq)]
pub struct Name<'a> {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// What to call the thread. It is the whole name, unless that has a part for the purpose.
    pub thread: &'a str,
    /// What was measured, if the name says.
    pub event: Option<&'a str>,
    /// True if the name is that of a thread or a process, whether or not its id is known.
    pub is_thread: bool,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Self {
        let known = Self::of_py_spy(name)
            .or_else(|| Self::of_rbspy(name))
            .or_else(|| Self::of_austin(name));
        match known {
            Some(known) => Self {
                is_thread: true,
                ..known
            },
            None => Self {
                thread: name,
                is_thread: name.starts_with("Thread"),
                ..Self::default()
            },
        }
    }

    /// `Thread 12 "worker"`, or with `--subprocesses`, `Process 10 Thread 12 "worker"`. If py-spy
    /// cannot find a thread's id, it gives the address of its `pthread_t`.
    fn of_py_spy(name: &'a str) -> Option<Self> {
        let (process, thread) = name.split_once("Thread ")?;
        let pid = match process {
            "" => None,
            _ => Some(process.strip_prefix("Process ")?.trim().parse().ok()?),
        };
        let (id, quoted) = thread.split_once(" \"")?;
        let own_name = quoted.strip_suffix('"')?;
        Some(Self {
            pid,
            tid: id.parse().ok(),
            thread: if own_name.is_empty() { name } else { own_name },
            ..Self::default()
        })
    }

    /// `rbspy profile - pid 10`.
    fn of_rbspy(name: &'a str) -> Option<Self> {
        Some(Self {
            pid: Some(name.strip_prefix("rbspy profile - pid ")?.parse().ok()?),
            thread: name,
            ..Self::default()
        })
    }

    /// `Wall time profile for 10:0:12`, where the ids are those of the process, the interpreter and
    /// the thread. Each thread has a profile for each thing that was measured.
    fn of_austin(name: &'a str) -> Option<Self> {
        let (event, ids) = name.split_once(" profile for ")?;
        Some(Self {
            pid: Some(ids.split_once(':')?.0.parse().ok()?),
            tid: ids.rsplit_once(':')?.1.parse().ok(),
            thread: ids,
            event: Some(event),
            ..Self::default()
        })
    }
}
