//! What an instruction does to values that are not its operands.

/// What an instruction does with the [homes](crate::Function::home), all at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum HomeAccess {
    /// Nothing: a home may be out of date while it runs.
    #[default]
    None,
    /// It may read them, as an exit or a helper that traps does. Before it, every home holds its value.
    Reads,
    /// It may read them, and then write them. Afterwards each value with a home is whatever its home holds,
    /// unless the instruction also defines it.
    Writes,
}

/// Where references may be while the collector runs. See [`Function::safepoint`](crate::Function::safepoint).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Safepoint {
    /// Only in memory.
    Slots,
    /// Also in registers that the instruction does not destroy.
    SlotsOrRegisters,
}
