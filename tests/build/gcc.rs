//! Turns the `inputs` of a GCC 12 oracle into a description. It is never shown what GCC derived.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Inputs {
    registers: Vec<String>,
    aliases: Vec<(String, usize)>,
    span_aliases: Vec<(String, usize, usize)>,
    class_names: Vec<String>,
    classes: BTreeMap<String, BTreeSet<usize>>,
    general_class: usize,
    regno_reg_class: Vec<usize>,
    pressure_classes: Vec<usize>,
    fixed: BTreeSet<usize>,
    inaccessible: BTreeSet<usize>,
    call_used: BTreeSet<usize>,
    alloc_order: Option<Vec<usize>>,
    dwarf: Vec<Option<u16>>,
    stack_pointer: usize,
    frame_pointer: usize,
    hard_frame_pointer: usize,
    arg_pointer: usize,
    eliminable: Vec<[usize; 2]>,
    modes: BTreeMap<String, MachineMode>,
}

#[derive(Deserialize)]
struct MachineMode {
    bytes: usize,
    ok: BTreeSet<usize>,
    nregs: Vec<usize>,
    part_clobbered: BTreeSet<usize>,
}

impl Inputs {
    pub fn description(&self) -> Result<String, std::fmt::Error> {
        let mut text = "features = ['absent']\n".to_string();
        self.write_registers(&mut text)?;
        writeln!(text, "[aliases]")?;
        // MIPS's `sp` beside `$sp` would give the same constant.
        let is_new =
            |name: &String| self.registers.iter().all(|it| it != name && it.strip_prefix('$') != Some(name));
        for (name, reg) in self.aliases.iter().filter(|(name, _)| is_new(name)) {
            writeln!(text, "{name:?} = {:?}", self.name(*reg))?;
        }
        if self.class_names[self.general_class] != "GENERAL_REGS" {
            writeln!(text, "GENERAL_REGS = {:?}", self.class_names[self.general_class])?;
        }
        writeln!(text, "[classes]")?;
        for name in &self.class_names {
            writeln!(text, "{name} = {}", self.list(&self.classes[name]))?;
        }
        writeln!(text, "[types]")?;
        for (name, mode) in self.modes.iter().filter(|(_, mode)| !mode.ok.is_empty()) {
            let spans: BTreeSet<_> = mode.ok.iter().map(|&reg| mode.nregs[reg]).collect();
            let entries = spans.iter().map(|span| {
                let starts = self.list(mode.ok.iter().filter(|&&reg| mode.nregs[reg] == *span));
                format!("{{ bits = {}, span = {span}, in = {starts} }}", 8 * mode.bytes)
            });
            writeln!(text, "{name} = [{}]", entries.collect::<Vec<_>>().join(", "))?;
        }

        let mut seen = BTreeSet::new();
        let order = self.list(self.alloc_order.iter().flatten().filter(|&reg| seen.insert(reg)));
        writeln!(
            text,
            "[allocation]\nfixed = {}\norder = {order}",
            self.list(&(&self.fixed - &self.inaccessible))
        )?;
        writeln!(text, "[frame]\nstack_pointer = {:?}", self.name(self.stack_pointer))?;
        writeln!(text, "frame_pointer = {:?}", self.name(self.hard_frame_pointer))?;
        writeln!(text, "virtual_frame_pointer = {:?}", self.name(self.frame_pointer))?;
        writeln!(text, "arg_pointer = {:?}", self.name(self.arg_pointer))?;
        // GCC replaces a register by itself to keep it from being allocated in some functions.
        let pairs: Vec<_> =
            self.eliminable.iter().filter(|[from, to]| from != to).map(|pair| self.list(pair)).collect();
        writeln!(text, "eliminations = [{}]", pairs.join(", "))?;
        writeln!(text, "[conventions.c]\ncall_used = {}", self.list(&self.call_used))?;
        for reg in
            (0..self.registers.len()).filter(|reg| !self.call_used.contains(reg) && !self.fixed.contains(reg))
        {
            let alone = |mode: &MachineMode| mode.nregs[reg] == 1;
            if self.modes.values().any(|mode| alone(mode) && mode.part_clobbered.contains(&reg)) {
                let bits = self.widest(reg, |mode| alone(mode) && !mode.part_clobbered.contains(&reg));
                writeln!(text, "[[conventions.c.keeps]]\nregs = {}\nbits = {bits}", self.list(&[reg]))?;
            }
        }
        Ok(text)
    }

    fn write_registers(&self, text: &mut String) -> std::fmt::Result {
        let count = self.registers.len();
        let shares_dwarf =
            |reg: usize| self.dwarf[reg].is_some() && self.dwarf.get(reg + 1) == Some(&self.dwarf[reg]);
        for (reg, printed) in self.registers.iter().enumerate() {
            let bank = self.bank(reg);
            let widths = (0..count)
                .filter(|&other| self.bank(other) == bank)
                .map(|other| self.widest(other, |_| true));
            writeln!(text, "[[registers]]\nbank = 'bank_{bank}'\nbits = {}", widths.max().unwrap())?;
            writeln!(text, "names = {}\nprinted = {printed:?}", self.list(&[reg]))?;
            if self.inaccessible.contains(&reg) {
                writeln!(text, "requires = ['absent']")?;
            }
            match self.dwarf[reg] {
                // Two halves with one number: a view of both owns it.
                Some(number) if shares_dwarf(reg) => {
                    let of = self.list(&[reg, reg + 1]);
                    writeln!(
                        text,
                        "[[views]]\nkind = 'whole'\nnames = ['whole{reg}']\nof = {of}\ndwarf = {number}"
                    )?;
                }
                Some(number) if reg == 0 || !shares_dwarf(reg - 1) => writeln!(text, "dwarf = {number}")?,
                _ => {}
            }
        }
        for (name, first, count) in &self.span_aliases {
            let of = self.list(&Vec::from_iter(*first..first + count));
            writeln!(text, "[[views]]\nkind = 'run{count}'\nnames = [{name:?}]\nof = {of}")?;
        }
        Ok(())
    }

    /// GCC's name where that is a name for this register alone.
    fn name(&self, reg: usize) -> String {
        let name = &self.registers[reg];
        let alone = self.registers.iter().filter(|&other| other == name).count() == 1;
        if alone && !name.is_empty() { name.clone() } else { format!("reg{reg}") }
    }

    fn list<'r>(&self, regs: impl IntoIterator<Item = &'r usize>) -> String {
        format!("{:?}", regs.into_iter().map(|&reg| self.name(reg)).collect::<Vec<_>>())
    }

    /// The pressure class that a register belongs to, which GCC never lets a run leave.
    fn bank(&self, reg: usize) -> &str {
        let free = |class: usize| &self.classes[&self.class_names[class]] - &self.fixed;
        let home = self.regno_reg_class[reg];
        let around = |&&class: &&usize| !free(home).is_empty() && free(home).is_subset(&free(class));
        let bank = self.pressure_classes.iter().find(|&&class| class == home);
        bank.or(self.pressure_classes.iter().find(around)).map_or("other", |&class| &self.class_names[class])
    }

    /// The most bits that any of these modes puts in one register when it starts at `reg`.
    fn widest(&self, reg: usize, wanted: impl Fn(&MachineMode) -> bool) -> usize {
        let modes = self.modes.values().filter(|mode| mode.ok.contains(&reg) && wanted(mode));
        modes.map(|mode| (8 * mode.bytes).div_ceil(mode.nregs[reg])).max().unwrap_or(8)
    }
}
