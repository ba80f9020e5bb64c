//! Random programs that keep more values alive than any of the machines has registers.
//!
//! Variables are assigned many times, and by block parameters too. A branch may go backwards only while
//! there is fuel, so loops nest and cross freely and still end.

use fastrand::Rng;

use crate::platforms::Platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// Two words in a run, added half by half.
    Pair,
    Single,
    Double,
    /// Four 32-bit integers.
    Vector,
    /// A field of a condition register. No program has one, but a call may keep it.
    Condition,
}

/// A position in [`Program::variables`].
pub type Variable = usize;

/// Points at the next 16-byte cell of the trace.
pub const CURSOR: Variable = 0;
/// Points at [`Program::pool`].
pub const POOL: Variable = 1;
pub const POOL_CELLS: usize = 48;
/// The function's local array has this many cells.
pub const LOCAL_CELLS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// Reads this cell of the pool.
    Fetch(usize),
    /// Appends its second input to the trace.
    Trace,
    StoreLocal(usize),
    LoadLocal(usize),
    /// Zero, if the local array is aligned.
    Misalignment,
    Copy,
    Add,
    Subtract,
    ShiftLeft,
    /// Two unsigned words give a pair.
    Multiply,
    Extract(u8),
    Insert(u8),
    Call(usize),
    /// To the first successor if the first input is less than the second, signed.
    Branch,
    Jump,
    Return,
}

pub struct Op {
    pub code: Code,
    pub output: Option<Variable>,
    pub inputs: Vec<Variable>,
}

#[derive(Default)]
pub struct Block {
    pub params: Vec<Variable>,
    pub ops: Vec<Op>,
    pub successors: Vec<(usize, Vec<Variable>)>,
}

pub struct Signature {
    pub params: Vec<Kind>,
    pub result: Kind,
}

pub struct Program {
    pub seed: u64,
    /// The first few are the parameters. After the two pointers, each is passed the pool's cell of its number.
    pub variables: Vec<Kind>,
    pub constants: Vec<(Variable, u8)>,
    pub signature: Signature,
    pub callees: Vec<Signature>,
    pub blocks: Vec<Block>,
    /// Each cell is a moderate number, whether it is read as a single or as a double.
    pub pool: Vec<u128>,
}

struct Generator {
    rng: Rng,
    variables: Vec<Kind>,
    /// The variables that any instruction may write.
    free: std::ops::Range<Variable>,
    constants: Vec<(Variable, u8)>,
    word_sized_float: Kind,
}

impl Program {
    pub fn random<const W: usize>(platform: &Platform<W>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut random_signature = || Signature {
            params: (0..rng.usize(..24)).map(|_| rng.choice(platform.kinds).unwrap().0).collect(),
            result: *rng.choice(platform.returned).unwrap(),
        };
        let mut callees = Vec::from_iter((0..3).map(|_| random_signature()));
        let mut signature = random_signature();
        if seed.is_multiple_of(6) {
            // Many arguments on the stack need a frame from the start, and so does one that goes by reference.
            signature.params.clear();
            callees.iter_mut().for_each(|callee| callee.params.retain(|&kind| kind != Kind::Pair));
        }
        signature.params.splice(0..0, [Kind::Word; 2]);

        let mut variables = signature.params.clone();
        for &(kind, _) in platform.kinds {
            let most = if matches!(kind, Kind::Word | Kind::Double) { 24 } else { 8 };
            variables.extend(vec![kind; rng.usize(2..=most)]);
        }
        let (free, fuel) = (POOL + 1..variables.len(), variables.len());
        let constants = Vec::from_iter((fuel + 1..).zip([0, 1, 12, rng.u8(..), rng.u8(..)]));
        let [zero, one, full] = [0, 1, 2].map(|at| constants[at].0);
        variables.extend(vec![Kind::Word; 1 + constants.len()]);
        let word_sized_float = if platform.bytes(Kind::Word) == 4 { Kind::Single } else { Kind::Double };
        let mut g = Generator { rng, variables, free: free.clone(), constants, word_sized_float };

        let count = g.rng.usize(2..14);
        let mut blocks = Vec::from_iter((0..=count).map(|_| Block::default()));
        for block in &mut blocks[1..] {
            block.params = g.rng.choose_multiple(free.clone(), 10);
            block.params.truncate(g.rng.usize(..=10));
        }
        let entry = &mut blocks[0].ops;
        entry.extend((signature.params.len()..fuel).map(|variable| g.fetch(variable)));
        entry.push(op(Code::Copy, fuel, [full]));

        // One program in four is a leaf, where the callee-saved registers are the last resort.
        let callable = if g.rng.u8(..4) == 0 { &[] } else { &callees[..] };
        for at in 0..count {
            let mut ops = Vec::from_iter((0..g.rng.usize(..30)).flat_map(|_| g.ops(callable)));
            let mut targets = [g.rng.usize(at + 1..=count.min(at + 3)), at + 1];
            if at > 0 && g.rng.bool() {
                targets[0] = g.rng.usize(1..=at);
                ops.extend([op(Code::Subtract, fuel, [fuel, one]), op(Code::Branch, None, [zero, fuel])]);
            } else {
                ops.push(op(Code::Branch, None, [g.input(Kind::Word), g.input(Kind::Word)]));
            }
            let mut args =
                |to: usize| blocks[to].params.iter().map(|&param| g.input(g.variables[param])).collect();
            blocks[at].successors = targets.map(|to| (to, args(to))).into();
            blocks[at].ops.extend(ops);
        }
        let exit = &mut blocks[count].ops;
        exit.extend(free.filter(|_| g.rng.u8(..4) > 0).map(trace));
        exit.push(op(Code::Return, None, [g.input(signature.result)]));
        if seed % 3 != 1 {
            g.add_shortcut(&mut blocks, signature.result, seed % 5 == 4);
        }

        let pool = (0..POOL_CELLS).map(|_| g.cell()).collect();
        Self { seed, variables: g.variables, constants: g.constants, signature, callees, blocks, pool }
    }
}

impl Generator {
    /// Starts the function with a way out that needs no frame, so that the rest can be shrink-wrapped.
    fn add_shortcut(&mut self, blocks: &mut Vec<Block>, result: Kind, is_taken: bool) {
        let (exit, value) = (blocks.len() - 1, self.output(result));
        let [body, shortcut, shared_exit] = [1, 2, 3].map(|further| exit + further);
        let successors =
            if is_taken { [body, shortcut] } else { [shortcut, body] }.map(|to| (to, vec![])).into();
        let entry = Block { ops: vec![op(Code::Branch, None, [POOL, POOL])], successors, params: vec![] };
        let old_entry = std::mem::replace(&mut blocks[0], entry);
        let ops = vec![self.fetch(value), op(Code::Return, None, [value])];
        blocks.extend([old_entry, Block { ops, ..Block::default() }]);

        // If both ways share a return, the epilogue stands on an edge.
        if self.rng.bool() {
            for block in [exit, shortcut] {
                let block = &mut blocks[block];
                block.successors = vec![(shared_exit, block.ops.pop().unwrap().inputs)];
                block.ops.push(op(Code::Jump, None, []));
            }
            blocks.push(Block {
                params: vec![value],
                ops: vec![op(Code::Return, None, [value])],
                successors: vec![],
            });
        }
    }

    fn ops(&mut self, callees: &[Signature]) -> Vec<Op> {
        use Kind::*;
        let any = self.rng.usize(self.free.clone());
        let (kind, word, pair) = (self.variables[any], self.output(Word), self.output(Pair));
        let half = self.rng.u8(..2);
        vec![match self.rng.u8(..22) {
            0..4 => trace(any),
            4..7 => self.fetch(any),
            7..10 => op(Code::Add, any, [self.output(kind), self.input(kind)]),
            10..13 => op(Code::Subtract, any, [self.input(kind), self.input(kind)]),
            13 => op(Code::Copy, any, [self.input(kind)]),
            14 => op(Code::Copy, word, [self.input(self.word_sized_float)]),
            15 => op(Code::ShiftLeft, word, [self.input(Word), self.input(Word)]),
            16 => op(Code::Multiply, pair, [self.input(Word), self.input(Word)]),
            17 => op(Code::Extract(half), word, [pair]),
            18 => op(Code::Insert(half), pair, [self.input(Word)]),
            19 => {
                let (cell, copy) = (self.rng.usize(..LOCAL_CELLS), self.output(kind));
                let mut ops = vec![
                    op(Code::StoreLocal(cell), None, [any]),
                    op(Code::Misalignment, word, []),
                    trace(word),
                ];
                ops.extend([self.fetch(word), op(Code::LoadLocal(cell), copy, [])]);
                return ops;
            }
            _ if callees.is_empty() => trace(any),
            _ => {
                let callee = self.rng.usize(..callees.len());
                let args = Vec::from_iter(callees[callee].params.iter().map(|&kind| self.input(kind)));
                op(Code::Call(callee), self.output(callees[callee].result), args)
            }
        }]
    }

    fn fetch(&mut self, variable: Variable) -> Op {
        op(Code::Fetch(self.rng.usize(..POOL_CELLS)), variable, [POOL])
    }

    fn output(&mut self, kind: Kind) -> Variable {
        let candidates =
            Vec::from_iter(self.free.clone().filter(|&variable| self.variables[variable] == kind));
        self.rng.choice(candidates).unwrap()
    }

    fn input(&mut self, kind: Kind) -> Variable {
        if kind == Kind::Word && self.rng.u8(..6) == 0 {
            self.rng.choice(&self.constants).unwrap().0
        } else {
            self.output(kind)
        }
    }

    fn cell(&mut self) -> u128 {
        let exponents = 0x7ff << 52 | 0xff << 23;
        self.rng.u128(..) & !exponents | self.rng.u128(1020..1028) << 52 | self.rng.u128(124..132) << 23
    }
}

fn op(code: Code, output: impl Into<Option<Variable>>, inputs: impl Into<Vec<Variable>>) -> Op {
    Op { code, output: output.into(), inputs: inputs.into() }
}

fn trace(variable: Variable) -> Op {
    op(Code::Trace, None, [CURSOR, variable])
}
