//! Why a function could not be written, and where.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::fmt;

use regdefs::Site;

/// The result of writing.
pub type Result<T = ()> = core::result::Result<T, Error>;

/// Why a function could not be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    site: Site,
    reason: String,
}

impl Error {
    /// The writer adds the place.
    #[cold]
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Details { site: Site::Function, reason: reason.to_string() }))
    }

    /// The instruction at fault, or the one that an edit at fault precedes. For a step of the frame, the function.
    pub fn site(&self) -> Site {
        self.0.site
    }

    pub(super) fn at(mut self, site: Site) -> Self {
        if self.0.site == Site::Function {
            self.0.site = site;
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.site, self.0.reason)
    }
}

impl core::error::Error for Error {}

impl From<fmt::Error> for Error {
    fn from(_: fmt::Error) -> Self {
        Self::new("the text could not be written")
    }
}
