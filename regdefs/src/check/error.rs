//! How the checker reports a fault.

use alloc::string::String;
use core::fmt;

use crate::Site;

/// The first fault that [`check`](crate::check) found in an allocation, or in the function itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckError {
    site: Site,
    reason: String,
}

impl CheckError {
    #[cold]
    pub(crate) fn new(site: Site, reason: fmt::Arguments<'_>) -> Self {
        Self { site, reason: alloc::fmt::format(reason) }
    }

    /// The same fault, said to lie in this part of its site.
    #[cold]
    pub(super) fn within(self, part: fmt::Arguments<'_>) -> Self {
        Self::new(self.site, format_args!("{part}: {}", self.reason))
    }

    /// Where the fault is.
    pub fn site(&self) -> Site {
        self.site
    }
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.site, self.reason)
    }
}

impl core::error::Error for CheckError {}

/// Returns a [`CheckError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $site:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::CheckError::new($site, format_args!($($reason)+)));
        }
    };
}
pub(crate) use require;
