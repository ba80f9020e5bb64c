//! What a hot path may have, so that a test can tell whether its seeds made each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Call,
    NamedRegister,
    SharedHeader,
    LoopsInARow,
    EarlyGuard,
    LateGuard,
    GuardOnCall,
    GuardAtSafepoint,
    RecordedHome,
    RecordedReference,
    Fault,
    ThrowingCall,
    ResultOnEdge,
    ExceptionOnEdge,
    EdgeClobbers,
}

impl Form {
    pub const ALL: [Self; 15] = [
        Self::Call,
        Self::NamedRegister,
        Self::SharedHeader,
        Self::LoopsInARow,
        Self::EarlyGuard,
        Self::LateGuard,
        Self::GuardOnCall,
        Self::GuardAtSafepoint,
        Self::RecordedHome,
        Self::RecordedReference,
        Self::Fault,
        Self::ThrowingCall,
        Self::ResultOnEdge,
        Self::ExceptionOnEdge,
        Self::EdgeClobbers,
    ];
}
