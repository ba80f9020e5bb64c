//! Finds out what each client slot is, which the text form does not say.
//!
//! A comment may declare it: `# client0: local 64`. Otherwise a slot of the entry, of a call or of a jump to
//! another function is where the convention puts that argument, and any other is a local.

use std::collections::{BTreeMap, BTreeSet};

use regdefs::text::Parsed;
use regdefs::{
    ArgPlace, Block, Builder, ClientSlot, Constraint, FrameOptions, Function, Inst, Operand, RegSet,
    Signature, Site, SlotShape, Target, Transfer, Type, Value,
};

use crate::targets::Result;

/// The size of a local whose address is taken, unless it is declared.
const LOCAL_BYTES: u32 = 256;
const MOST_SLOTS: u32 = 1 << 16;
const FORMS: &str = "`local BYTES`, `local BYTES align BYTES`, `incoming OFFSET`, `outgoing OFFSET` or `external REGISTER OFFSET`";

/// What the frame must be told.
#[derive(Default)]
pub struct Stack {
    slots: Vec<ClientSlot>,
    outgoing_bytes: u32,
    popped_bytes: u32,
    transfers: Vec<(Inst, Transfer)>,
}

/// The size of a signature's stack arguments, and how much of that the callee pops.
#[derive(Clone, Copy, Default)]
struct Bytes {
    taken: u32,
    popped: u32,
}

struct Reader<'a, const W: usize> {
    target: &'a Target<W>,
    parsed: &'a Parsed,
    declared: BTreeMap<u32, ClientSlot>,
    found: BTreeMap<u32, ClientSlot>,
    stack: Stack,
}

impl Stack {
    pub fn of<const W: usize>(target: &Target<W>, parsed: &Parsed, source: &str) -> Result<Self> {
        let declared = declarations(target, source)?;
        let mut reader = Reader { target, parsed, declared, found: BTreeMap::new(), stack: Self::default() };
        reader.read_arguments()?;
        reader.read_locals()?;

        let Reader { mut declared, mut found, mut stack, .. } = reader;
        found.append(&mut declared);
        let count = found.last_key_value().map_or(0, |(&last, _)| last.saturating_add(1));
        if count > MOST_SLOTS {
            return Err(format!("client{} is past the limit of {MOST_SLOTS} slots", count - 1).into());
        }
        let unused = ClientSlot::Local(SlotShape { bytes: 0, align: 1, scalable: false });
        stack.slots = (0..count).map(|number| found.get(&number).copied().unwrap_or(unused)).collect();
        Ok(stack)
    }

    pub fn options(&self) -> FrameOptions<'_> {
        FrameOptions {
            client_slots: &self.slots,
            outgoing_bytes: self.outgoing_bytes,
            popped_bytes: self.popped_bytes,
            transfers: &self.transfers,
            ..FrameOptions::default()
        }
    }
}

impl<const W: usize> Reader<'_, W> {
    fn read_arguments(&mut self) -> Result<()> {
        let function = &self.parsed.function;
        let ends = blocks(function).filter(|&block| function.successors(block).next().is_none());
        let ends = ends.filter_map(|block| function.insts(block).last());
        let exits = BTreeSet::from_iter(ends.filter(|&inst| function.call(inst).is_none()));
        let has_slots = |inst| function.operands(inst).any(|operand| slot_of(operand).is_some());
        let a_return = exits.iter().find(|&&inst| !has_slots(inst));
        let returned = a_return.map_or(Vec::new(), |&inst| types(function, inst, Operand::reads));
        let mut own = Bytes::default();
        if let Some(entry) = insts(function).find(|&inst| function.is_entry(inst)) {
            own = self.pass(self.target, entry, &returned, |at, _| Some(ClientSlot::Incoming(at)))?;
        }
        self.stack.popped_bytes = own.popped;
        for inst in insts(function) {
            if let Some(callee) = function.call(inst).filter(|&callee| self.target.supports(callee)) {
                let results = types(function, inst, Operand::writes);
                let outgoing = |at, _| Some(ClientSlot::Outgoing(at));
                let bytes = self.pass(&self.target.under(callee), inst, &results, outgoing)?;
                self.stack.outgoing_bytes = self.stack.outgoing_bytes.max(bytes.taken);
                if bytes.popped > 0 && !function.is_terminator(inst) {
                    self.stack.transfers.push((inst, Transfer::Call { popped_bytes: bytes.popped }));
                }
            } else if exits.contains(&inst) && has_slots(inst) {
                let bytes =
                    self.pass(self.target, inst, &returned, |at, theirs| tail_slot(at, own, theirs))?;
                self.stack.transfers.push((inst, Transfer::TailCall { popped_bytes: bytes.popped }));
            }
        }
        Ok(())
    }

    /// Takes the operands that name an argument's register or a slot as a signature, in their order. `meaning` gives
    /// the slot at an offset among its stack arguments, if there is room for them.
    fn pass(
        &mut self,
        target: &Target<W>,
        inst: Inst,
        results: &[Type],
        meaning: impl Fn(u32, Bytes) -> Option<ClientSlot>,
    ) -> Result<Bytes> {
        let function = &self.parsed.function;
        let registers = RegSet::<W>::of(target.args());
        let is_argument = |operand: &Operand| match operand.constraint {
            _ if operand.reads() == function.is_entry(inst) => false,
            Constraint::Reg(reg) => registers.touches(reg),
            _ => slot_of(*operand)
                .is_some_and(|slot| !matches!(self.declared.get(&slot), Some(ClientSlot::Local(_)))),
        };
        let arguments = function.operands(inst).filter(is_argument);
        let arguments =
            Vec::from_iter(arguments.filter_map(|operand| Some((operand.value?.ty, slot_of(operand)))));
        if arguments.iter().all(|(_, slot)| slot.is_none()) {
            return Ok(Bytes::default());
        }
        let types = Vec::from_iter(arguments.iter().map(|&(ty, _)| ty));
        let passing = target.passing(Signature::new(&types, results));
        let totals = passing.arguments().totals();
        let bytes = Bytes { taken: totals.stack_bytes, popped: totals.popped_bytes };
        for (&(_, slot), place) in arguments.iter().zip(passing.arguments()) {
            let Some(slot) = slot.filter(|slot| !self.declared.contains_key(slot)) else { continue };
            let fault = match place.start() {
                ArgPlace::Stack(at) if place.is_whole() => match meaning(at, bytes) {
                    Some(meaning) if *self.found.entry(slot).or_insert(meaning) == meaning => continue,
                    Some(_) => "is another argument elsewhere: use a new slot".into(),
                    None => {
                        "belongs to a tail call whose arguments need more room than the function's own".into()
                    }
                },
                _ => format!(
                    "is no argument on the stack: list all the arguments in order, or {}",
                    advice(slot)
                ),
            };
            return Err(self.parsed.describe(Site::Inst(inst), format!("client{slot} {fault}")).into());
        }
        Ok(bytes)
    }

    fn read_locals(&mut self) -> Result<()> {
        let function = &self.parsed.function;
        let target = self.target;
        for inst in insts(function) {
            for operand in function.operands(inst) {
                let Some(value) = operand.value else { continue };
                if let Some(slot) = slot_of(operand) {
                    self.grow_local(slot, target.slot_shape(value.ty));
                }
                self.read_value(value, Site::Inst(inst))?;
            }
        }
        for block in blocks(function) {
            for edge in 0..function.successors(block).count() {
                function
                    .args(block, edge)
                    .try_for_each(|value| self.read_value(value, Site::Edge(block, edge)))?;
            }
        }
        Ok(())
    }

    fn read_value(&mut self, value: Value, site: Site) -> Result<()> {
        let function = &self.parsed.function;
        if let Some(slot) = function.address(value) {
            self.grow_local(
                slot,
                SlotShape { bytes: LOCAL_BYTES, align: self.target.stack_align(), scalable: false },
            );
        }
        match function.home(value).filter(|slot| !self.declared.contains_key(slot)) {
            Some(slot) => {
                let fault = format!("client{slot} is the home of %{}: {}", value.index, advice(slot));
                Err(self.parsed.describe(site, fault).into())
            }
            None => Ok(()),
        }
    }

    fn grow_local(&mut self, slot: u32, wanted: SlotShape) {
        if let ClientSlot::Local(shape) = self.found.entry(slot).or_insert(ClientSlot::Local(wanted)) {
            shape.bytes = shape.bytes.max(wanted.bytes);
            shape.align = shape.align.max(wanted.align);
            shape.scalable |= wanted.scalable;
        }
    }
}

/// What a tail call's callee pops must end where what the function itself would pop does.
fn tail_slot(at: u32, own: Bytes, theirs: Bytes) -> Option<ClientSlot> {
    let has_room = theirs.taken + own.popped <= own.taken + theirs.popped;
    has_room.then(|| match (at + own.popped).checked_sub(theirs.popped) {
        Some(above) => ClientSlot::Incoming(above),
        None => ClientSlot::BelowIncoming(theirs.popped - own.popped - at),
    })
}

/// Reads the comments that look like `# client3: incoming 8`.
fn declarations<const W: usize>(target: &Target<W>, source: &str) -> Result<BTreeMap<u32, ClientSlot>> {
    let mut slots = BTreeMap::new();
    for (line, text) in (1..).zip(source.lines()) {
        let declaration =
            text.trim().strip_prefix('#').and_then(|comment| comment.trim().strip_prefix("client"));
        let Some((number, meaning)) = declaration.and_then(|it| it.split_once(':')) else { continue };
        let Ok(number) = number.parse::<u32>() else { continue };
        let slot = meaning_of(target, meaning).ok_or(format!("line {line}: expected {FORMS}"))?;
        if slots.insert(number, slot).is_some() {
            return Err(format!("line {line}: client{number} is declared twice").into());
        }
    }
    Ok(slots)
}

fn meaning_of<const W: usize>(target: &Target<W>, text: &str) -> Option<ClientSlot> {
    let local = |bytes: &str, align| {
        Some(ClientSlot::Local(SlotShape { bytes: bytes.parse().ok()?, align, scalable: false }))
    };
    match *Vec::from_iter(text.split_whitespace()) {
        ["local", bytes] => local(bytes, target.stack_align()),
        ["local", bytes, "align", align] => local(bytes, align.parse().ok()?),
        ["incoming", offset] => offset.parse().ok().map(ClientSlot::Incoming),
        ["outgoing", offset] => offset.parse().ok().map(ClientSlot::Outgoing),
        ["external", base, offset] => Some(ClientSlot::External {
            base: target.machine().register(base)?,
            offset: offset.parse().ok()?,
        }),
        _ => None,
    }
}

fn advice(slot: u32) -> String {
    format!("declare it in a comment, `# client{slot}: ...`, as {FORMS}")
}

fn slot_of(operand: Operand) -> Option<u32> {
    if let Constraint::ClientSlot(slot) = operand.constraint { Some(slot) } else { None }
}

/// The types of those operands that name a register.
fn types(function: &Builder, inst: Inst, wanted: fn(&Operand) -> bool) -> Vec<Type> {
    let named =
        function.operands(inst).filter(|it| wanted(it) && matches!(it.constraint, Constraint::Reg(_)));
    named.filter_map(|operand| operand.value).map(|value| value.ty).collect()
}

fn blocks(function: &Builder) -> impl Iterator<Item = Block> {
    (0..function.block_count() as u32).map(Block)
}

fn insts(function: &Builder) -> impl Iterator<Item = Inst> {
    blocks(function).flat_map(|block| function.insts(block))
}
