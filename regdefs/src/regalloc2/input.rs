//! Shows a regalloc2 function and `MachineEnv` as a [`Function`] and a target.

use alloc::{vec, vec::Vec};
use core::cell::Cell;

use ::regalloc2 as peer;
use peer::{MachineEnv, OperandConstraint, OperandKind, OperandPos, PReg, PRegSet, RegClass, VReg};

use self::machine::{classes, conventions, modes, types};
use crate::{Access, Block, Class, Constraint, Function, Inst, Operand, Reg, Type, Value};

crate::machine!(pub mod machine = "machine.toml");

/// By `RegClass`.
pub const TYPES: [Type; 3] = [types::INT, types::FLOAT, types::VECTOR];

const LIMITS: [Class; 6] = [
    classes::LIMIT_1,
    classes::LIMIT_2,
    classes::LIMIT_4,
    classes::LIMIT_8,
    classes::LIMIT_16,
    classes::LIMIT_32,
];

/// Non-preferred registers are callee-saved, which is what gives their first use a price. Calls list
/// what they destroy, so nothing else depends on that.
pub fn target(env: &MachineEnv) -> machine::Target {
    target_with(env, machine::RegSet::EMPTY)
}

/// The [`target`], with some more registers allocatable.
pub fn target_with(env: &MachineEnv, more: machine::RegSet) -> machine::Target {
    let set = |lists: &[PRegSet; 3]| lists.iter().flatten().map(reg).collect::<machine::RegSet>();
    let preferred = set(&env.preferred_regs_by_class);
    let others = set(&env.non_preferred_regs_by_class);
    let all = machine::MACHINE.registers();
    machine::target(modes::DEFAULT, conventions::DEFAULT)
        .reserve_all(all - preferred - others - more)
        .with_call_used(all - (others - preferred))
}

#[inline(always)]
pub fn reg(preg: PReg) -> Reg {
    Reg::from_index(preg.index())
}

/// `VReg::class` compiles to a jump, which is hard to predict. Comparing with the bits of known registers does
/// not, and assumes nothing about where regalloc2 keeps the class.
#[inline(always)]
fn value(vreg: VReg) -> Value {
    Value::new(vreg.vreg() as u32, type_of(vreg.bits() as u64, |class| VReg::new(0, class).bits() as u64))
}

/// As above, for `Operand::vreg`.
#[inline(always)]
fn value_of(operand: peer::Operand) -> Value {
    let bits = |index, class| peer::Operand::any_def(VReg::new(index, class)).bits();
    let index = bits(VReg::MAX, RegClass::Int) ^ bits(0, RegClass::Int);
    let ty = type_of(operand.bits(), |class| bits(0, class));
    Value::new(((operand.bits() & index) >> index.trailing_zeros()) as u32, ty)
}

/// The type for the class among these bits. `sample` gives bits that differ in nothing but their class.
#[inline(always)]
fn type_of(bits: u64, sample: impl Fn(RegClass) -> u64) -> Type {
    let [float, vector] =
        [RegClass::Float, RegClass::Vector].map(|class| sample(class) ^ sample(RegClass::Int));
    let class = (bits ^ sample(RegClass::Int)) & (float | vector);
    let index = match vector == 2 * float && float.is_power_of_two() {
        true => (class / float) as u16,
        false => u16::from(class == float) + 2 * u16::from(class == vector),
    };
    Type::in_machine(types::INT.fingerprint(), index)
}

/// As above, this compares bits where `Operand::constraint` would decode them.
#[inline(always)]
fn wants_any_register(operand: peer::Operand) -> bool {
    let bits = |constraint| {
        peer::Operand::new(VReg::new(0, RegClass::Int), constraint, OperandKind::Def, OperandPos::Late).bits()
    };
    let any_register = bits(OperandConstraint::Reg);
    let others = [
        OperandConstraint::Any,
        OperandConstraint::Stack,
        OperandConstraint::Reuse(0),
        OperandConstraint::Limit(1),
        OperandConstraint::FixedReg(PReg::new(0, RegClass::Int)),
    ];
    let telling = others.iter().fold(0, |all, &other| all | (bits(other) ^ any_register));
    (operand.bits() ^ any_register) & telling == 0
}

/// Whether an operand is what `form` makes of its value.
#[inline(always)]
fn has_form_of(operand: peer::Operand, form: impl Fn(VReg) -> peer::Operand) -> bool {
    let bits = |index, class| form(VReg::new(index, class)).bits();
    let sample = bits(0, RegClass::Int);
    let of_value = (bits(VReg::MAX, RegClass::Float) ^ sample) | (bits(0, RegClass::Vector) ^ sample);
    operand.bits() & !of_value == sample
}

/// The instruction that a guarded [`Adapter`] may put at the start of a block.
pub fn guard(function: &impl peer::Function, block: Block) -> Inst {
    Inst(function.num_insts() as u32 + block.0)
}

/// The edits of an edge to a join go before its jump, so they must leave nothing in what the jump clobbers.
/// If `GUARDED`, a [`guard`] at the start of the join clobbers the same, and the edits before the guard go
/// before each jump too.
pub struct Adapter<'a, F, const GUARDED: bool = false> {
    function: &'a F,
    /// By block, what its guard clobbers.
    guards: Vec<PRegSet>,
    /// The registers that stand for stack slots. Each is the client slot of its own index.
    stack_slots: PRegSet,
    has_stack_slots: bool,
    /// The latest clobbers, in both forms. Most calls differ little from the last.
    clobbers: Cell<(PRegSet, [u64; 3])>,
    latest_converted: Cell<Option<Inst>>,
    /// An operand that is defined in a register that its instruction also clobbers, which regalloc2 forbids.
    pub clash: Cell<Option<(Inst, usize)>>,
    /// Whether a branch with one successor has operands, which regalloc2 forbids if that successor is a join.
    pub has_jump_with_operands: Cell<bool>,
}

impl<'a, F: peer::Function> Adapter<'a, F> {
    pub fn new(function: &'a F, env: &MachineEnv) -> Self {
        Self::with_guards(function, env, Vec::new())
    }
}

impl<'a, F: peer::Function> Adapter<'a, F, true> {
    /// Needs: the function has been allocated without guards, so its blocks and edges are sound.
    pub fn guarded(function: &'a F, env: &MachineEnv) -> Self {
        let mut guards = vec![PRegSet::empty(); function.num_blocks()];
        for block in super::shape::blocks(function) {
            if let &[to] = function.block_succs(block) {
                guards[to.index()].union_from(function.inst_clobbers(function.block_insns(block).last()));
            }
        }
        Self::with_guards(function, env, guards)
    }
}

impl<'a, F: peer::Function, const GUARDED: bool> Adapter<'a, F, GUARDED> {
    fn with_guards(function: &'a F, env: &MachineEnv, guards: Vec<PRegSet>) -> Self {
        let stack_slots = env.fixed_stack_slots.iter().copied().collect();
        Self {
            function,
            guards,
            stack_slots,
            has_stack_slots: !env.fixed_stack_slots.is_empty(),
            clobbers: Cell::new((PRegSet::empty(), [0; 3])),
            latest_converted: Cell::new(None),
            clash: Cell::new(None),
            has_jump_with_operands: Cell::new(false),
        }
    }

    /// What the instruction clobbers, if it is a guard.
    #[inline(always)]
    fn as_guard(&self, inst: Inst) -> Option<PRegSet> {
        if !GUARDED {
            return None;
        }
        Some(self.guards[(inst.0 as usize).checked_sub(self.function.num_insts())?])
    }

    #[inline(always)]
    fn own_operands(&self, inst: Inst) -> &'a [peer::Operand] {
        if self.as_guard(inst).is_some() { &[] } else { self.function.inst_operands(peer::Inst(inst.0)) }
    }

    #[inline(never)]
    fn convert(&self, inst: Inst, clobbers: PRegSet) -> [u64; 3] {
        let (previous, mut words) = self.clobbers.get();
        if self.latest_converted.replace(Some(inst)) == Some(inst) {
            return words;
        }
        for preg in clobbers & previous.invert() | previous & clobbers.invert() {
            words[preg.index() / 64] ^= 1 << (preg.index() % 64);
        }
        self.clobbers.set((clobbers, words));
        let operands = self.own_operands(inst);
        let clashes = |operand: &peer::Operand| {
            let deciding = || match operand.constraint() {
                OperandConstraint::Reuse(input) => operands.get(input).unwrap_or(operand),
                _ => operand,
            };
            operand.kind() == OperandKind::Def
                && matches!(deciding().constraint(), OperandConstraint::FixedReg(preg) if clobbers.contains(preg))
        };
        if let Some(position) = operands.iter().position(clashes) {
            self.clash.set(Some((inst, position)));
        }
        words
    }
}

impl<F: peer::Function, const GUARDED: bool> Function for Adapter<'_, F, GUARDED> {
    fn block_count(&self) -> usize {
        self.function.num_blocks()
    }

    fn inst_count(&self) -> usize {
        self.function.num_insts() + self.guards.len()
    }

    fn value_count(&self) -> usize {
        self.function.num_vregs()
    }

    fn entry(&self) -> Block {
        Block(self.function.entry_block().0)
    }

    #[inline(always)]
    fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        let has_guard = GUARDED && self.guards[block.0 as usize] != PRegSet::empty();
        let own = self.function.block_insns(peer::Block(block.0)).iter();
        Insts::<_, GUARDED> { guard: has_guard.then(|| guard(self.function, block)), own }
    }

    #[inline(always)]
    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.function.block_succs(peer::Block(block.0)).iter().map(|block| Block(block.0))
    }

    #[inline(always)]
    fn params(&self, block: Block) -> impl Iterator<Item = Value> {
        self.function.block_params(peer::Block(block.0)).iter().copied().map(value)
    }

    #[inline(always)]
    fn args(&self, block: Block, successor: usize) -> impl Iterator<Item = Value> {
        let block = peer::Block(block.0);
        let branch = self.function.block_insns(block).last();
        if (self.function.block_succs(block).len() == 1) & !self.function.inst_operands(branch).is_empty() {
            self.has_jump_with_operands.set(true);
        }
        self.function.branch_blockparams(block, branch, successor).iter().copied().map(value)
    }

    #[inline(always)]
    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand> {
        Operands {
            all: self.own_operands(inst),
            position: 0,
            stack_slots: &self.stack_slots,
            has_stack_slots: self.has_stack_slots,
        }
    }

    #[inline(always)]
    fn is_terminator(&self, inst: Inst) -> bool {
        let own = peer::Inst(inst.0);
        self.as_guard(inst).is_none() && (self.function.is_branch(own) || self.function.is_ret(own))
    }

    #[inline(always)]
    fn clobbers(&self, inst: Inst) -> impl AsRef<[u64]> {
        let clobbers = self.as_guard(inst).unwrap_or_else(|| self.function.inst_clobbers(peer::Inst(inst.0)));
        if clobbers == PRegSet::empty() { [0; 3] } else { self.convert(inst, clobbers) }
    }

    #[inline(always)]
    fn frequency(&self, block: Block) -> Option<f32> {
        self.function.is_block_cold(peer::Block(block.0)).then_some(COLD)
    }
}

const COLD: f32 = 0.1;

/// A `chain` would look for the guard at every instruction, even where there are none.
struct Insts<I, const GUARDED: bool> {
    guard: Option<Inst>,
    own: I,
}

impl<I: Iterator<Item = peer::Inst>, const GUARDED: bool> Iterator for Insts<I, GUARDED> {
    type Item = Inst;

    #[inline(always)]
    fn next(&mut self) -> Option<Inst> {
        if GUARDED && self.guard.is_some() {
            self.guard.take()
        } else {
            self.own.next().map(|inst| Inst(inst.0))
        }
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        if GUARDED { (0, None) } else { self.own.size_hint() }
    }
}

/// Not a `map`, since a closure cannot be forced inline, and this is the hottest loop there is.
struct Operands<'a> {
    all: &'a [peer::Operand],
    position: usize,
    stack_slots: &'a PRegSet,
    has_stack_slots: bool,
}

impl Iterator for Operands<'_> {
    type Item = Operand;

    #[inline(always)]
    fn next(&mut self) -> Option<Operand> {
        let operand = *self.all.get(self.position)?;
        self.position += 1;
        Some(self.convert(operand, self.position - 1))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.all.len() - self.position;
        (left, Some(left))
    }

    /// `visit` is called in one place for each of the commonest forms, so that it can be compiled for that form.
    #[inline(always)]
    fn fold<B, V: FnMut(B, Operand) -> B>(self, mut state: B, mut visit: V) -> B {
        for position in self.position..self.all.len() {
            let operand = self.all[position];
            state = if has_form_of(operand, peer::Operand::reg_use) {
                visit(state, Operand::read(value_of(operand)))
            } else if has_form_of(operand, peer::Operand::reg_def) {
                visit(state, Operand::write(value_of(operand)))
            } else if let Some((access, reg)) = self.as_fixed(operand) {
                let mut ours = Operand::new(Some(value_of(operand)), access);
                ours.constraint = Constraint::Reg(reg);
                visit(state, ours)
            } else {
                visit(state, self.convert(operand, position))
            };
        }
        state
    }
}

impl Operands<'_> {
    /// The register of an early use or a late def of a value, if it names one.
    #[inline(always)]
    fn as_fixed(&self, operand: peer::Operand) -> Option<(Access, Reg)> {
        let OperandConstraint::FixedReg(preg) = operand.constraint() else { return None };
        let is_def = operand.kind() == OperandKind::Def;
        let is_usual = is_def == (operand.pos() == OperandPos::Late)
            && value_of(operand).index as usize != VReg::MAX
            && !self.has_stack_slots;
        // As in `value`, this avoids the jump on the class.
        let reg = Reg::from_index(value_of(operand).ty.index() * 64 + preg.hw_enc());
        is_usual.then_some((if is_def { Access::Def } else { Access::Use }, reg))
    }

    #[inline(always)]
    fn convert(&self, operand: peer::Operand, position: usize) -> Operand {
        let is_def = operand.kind() == OperandKind::Def;
        let mut ours = Operand::new(Some(value_of(operand)), if is_def { Access::Def } else { Access::Use });
        if is_def == (operand.pos() == OperandPos::Early) {
            ours = if is_def { ours.early() } else { ours.late() };
        }
        if wants_any_register(operand) {
            return ours;
        }
        ours.constraint = match operand.constraint() {
            OperandConstraint::FixedReg(preg) if value_of(operand).index as usize == VReg::MAX => {
                return Operand::fixed(ours.access, reg(preg));
            }
            OperandConstraint::FixedReg(preg) if self.stack_slots.contains(preg) => {
                Constraint::ClientSlot(preg.index() as u32)
            }
            OperandConstraint::FixedReg(preg) => Constraint::Reg(reg(preg)),
            OperandConstraint::Reuse(input) => Constraint::Tied(input as u16),
            OperandConstraint::Stack => Constraint::Memory,
            OperandConstraint::Limit(limit) => LIMITS
                .get(limit.ilog2() as usize)
                .map_or(Constraint::Default, |&class| Constraint::Class(class)),
            OperandConstraint::Any | OperandConstraint::Reg => {
                // What is reused must be a register.
                if self.all.iter().all(|other| other.constraint() != OperandConstraint::Reuse(position)) {
                    ours = ours.or_memory();
                }
                Constraint::Default
            }
        };
        ours
    }
}
