//! The two messages that the page can show in its banners.

use leptos::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct Messages {
    error: RwSignal<Option<String>>,
    /// Something worth telling that is not a failure.
    notice: RwSignal<Option<String>>,
}

impl Messages {
    pub fn error(self) -> Option<String> {
        self.error.get()
    }

    pub fn fail(self, message: String) {
        self.error.set(Some(message));
    }

    pub fn clear_error(self) {
        self.error.set(None);
    }

    pub fn notice(self) -> Option<String> {
        self.notice.get()
    }

    pub fn tell(self, message: impl Into<String>) {
        self.notice.set(Some(message.into()));
    }

    /// Adds `message` after the notice that is shown, if there is one.
    pub fn tell_also(self, message: String) {
        match self.notice.get_untracked() {
            Some(earlier) => self.tell(format!("{earlier} {message}")),
            None => self.tell(message),
        }
    }

    pub fn clear_notice(self) {
        self.notice.set(None);
    }
}
