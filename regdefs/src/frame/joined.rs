//! Joins the steps that one instruction does.

use super::step::{FrameAction, FrameStep, Role, Unwind, WindowRule};
use crate::{Address, Offset, Reg, Save};

/// A step as a compiler would write it, such as Arm's `push {r4, lr}`. See [`FrameStep::joined`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JoinedStep<'a> {
    /// What to do.
    pub action: JoinedAction,
    /// A register that holds nothing before or after it.
    pub scratch: Option<Reg>,
    /// The same, register by register.
    pub steps: &'a [FrameStep],
}

/// What a [`JoinedStep`] does. For one that you do not know, emit its [`steps`](JoinedStep::steps).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinedAction {
    /// What its one step does.
    Single(FrameAction),
    /// Lowers the stack pointer, and then stores the [`saves`](JoinedStep::saves) side by side.
    Save {
        /// Where the first goes. If the stack pointer moves, that is where it then points.
        address: Address,
        /// By how many bytes the stack pointer moves, if at all.
        lowers: u32,
    },
    /// Loads the [`saves`](JoinedStep::saves), and then raises the stack pointer.
    Restore {
        /// Where the first lies.
        address: Address,
        /// By how many bytes the stack pointer moves, if at all.
        raises: u32,
    },
    /// Pushes the frame pointer, points it there, and lowers the stack pointer further, as the m68k's `link` does.
    Link {
        /// The register.
        frame_pointer: Reg,
        /// By how many more bytes.
        lowers: u32,
    },
    /// Copies this frame pointer to the stack pointer, and pops it.
    Unlink(Reg),
    /// Opens a [register window](crate::Target::window) and adds this to the stack pointer, whose old value the
    /// frame pointer then has.
    OpenWindow(Offset),
    /// Closes the window again. It changes no rule, so it belongs with the return, as in its delay slot.
    CloseWindow,
}

impl FrameStep {
    /// A prologue or an epilogue with one step for each instruction, as far as the description's `[frame]` says
    /// which registers one instruction saves.
    pub fn joined(steps: &[Self]) -> impl Iterator<Item = JoinedStep<'_>> {
        steps.chunk_by(|_, next| next.role == Role::Follows).map(JoinedStep::new)
    }
}

impl<'a> JoinedStep<'a> {
    fn new(steps: &'a [FrameStep]) -> Self {
        let moved = |steps: &[FrameStep]| {
            steps.iter().map(|step| step.action.moved().bytes.unsigned_abs() as u32).sum()
        };
        let action = match steps[0].role {
            Role::Alone | Role::Follows => JoinedAction::Single(steps[0].action),
            Role::Saves(address) => JoinedAction::Save { address, lowers: moved(steps) },
            Role::Restores(address) => JoinedAction::Restore { address, raises: moved(steps) },
            Role::Links(frame_pointer) => JoinedAction::Link { frame_pointer, lowers: moved(&steps[1..]) },
            Role::Unlinks(frame_pointer) => JoinedAction::Unlink(frame_pointer),
            Role::OpensWindow(_) => JoinedAction::OpenWindow(steps[0].action.moved()),
            Role::ClosesWindow => JoinedAction::CloseWindow,
        };
        let scratch = steps[0].scratch.filter(|_| steps.iter().all(|step| step.scratch.is_some()));
        Self { action, scratch, steps }
    }

    /// The registers that it saves or restores, from the lowest address up.
    pub fn saves(&self) -> impl Iterator<Item = Save> + Clone + use<'a> {
        let steps = self.steps;
        (0..steps.len() as u8).filter_map(move |rank| {
            steps.iter().filter(|step| step.rank == rank).find_map(|step| step.action.save())
        })
    }

    /// The rules that change once it has run.
    pub fn unwind(&self) -> impl Iterator<Item = Unwind> + use<'a> {
        let frame_rule = self.steps.iter().rev().find_map(|step| step.frame_rule);
        frame_rule.into_iter().chain(self.steps.iter().flat_map(FrameStep::register_rules))
    }

    /// What else an unwinder needs, if the step [opens a window](JoinedAction::OpenWindow).
    pub fn window_rule(&self) -> Option<WindowRule> {
        if let Role::OpensWindow(rule) = self.steps[0].role { Some(rule) } else { None }
    }
}
