//! A random signature.

use std::ops::Range;

use fastrand::Rng;
use regdefs::{Signature, Type};

use crate::platforms::Platform;

const MOST_PARAMS: usize = 14;
/// Arguments and results together.
pub const MOST_VALUES: usize = 64;
/// The last four are the makings of a `va_list`.
pub const LIST_VALUE: usize = MOST_VALUES - 4;
const MOST_MEMBERS: usize = 10;

pub struct Case {
    pub seed: u64,
    /// The names of the types in C, with the members of each struct spelt out.
    pub c_arguments: Vec<&'static str>,
    pub c_results: Vec<&'static str>,
    /// The positions of the arguments that each parameter in C stands for. Several are a struct.
    pub params: Vec<Range<usize>>,
    /// How many parameters are named, if it is variadic.
    pub named: Option<usize>,
    pub returns_large_struct: bool,
    pub arguments: Vec<Type>,
    pub results: Vec<Type>,
    groups: Vec<Range<usize>>,
}

/// Where in a signature a type is proposed.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Argument,
    Named,
    Unnamed,
    Result { is_variadic: bool },
}

impl Case {
    pub fn random<const W: usize>(platform: &Platform<W>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        std::iter::repeat_with(|| Self::draw(platform, seed, &mut rng))
            .find(|case| case.is_fit(platform))
            .unwrap()
    }

    /// Whether there is room for its values, and a client would pass each struct as just those.
    fn is_fit<const W: usize>(&self, platform: &Platform<W>) -> bool {
        let target = &platform.target;
        let places = Vec::from_iter(target.passing(self.signature()).arguments());
        let is_passed_so = |members: &Range<usize>| {
            let Some((is_packed, last_register)) = platform.packed_in_words else { return true };
            let earlier = self.signature_of(members.start);
            let is_on_stack = || !target.passing(earlier).arguments().unused().contains(last_register);
            !is_packed(&self.c_arguments[members.clone()], &places[members.clone()]) || is_on_stack()
        };
        self.arguments.len() + self.results.len() < LIST_VALUE && self.groups.iter().all(is_passed_so)
    }

    fn draw<const W: usize>(platform: &Platform<W>, seed: u64, rng: &mut Rng) -> Self {
        // Few kinds of type use up a bank, and few parameters reach what only the first ones do.
        let favourites = [(); 3].map(|()| *rng.choice(platform.types).unwrap());
        let most = if rng.u8(0..4) == 0 { 3 } else { MOST_PARAMS };
        let count = rng.usize(0..=most);
        let named = (count > 0 && rng.u8(0..3) == 0).then(|| rng.usize(1..=count));
        let propose = |rng: &mut Rng, role| loop {
            let types = match rng.u8(0..8) {
                0 | 1 => (platform.group)(rng),
                2..6 => vec![*rng.choice(&favourites).unwrap()],
                _ => vec![*rng.choice(platform.types).unwrap()],
            };
            // C promotes these where there is no prototype.
            let is_promoted =
                matches!(types[..], ["i8" | "f16"]) || platform.promoted.contains(&&*types.concat());
            if !types.is_empty() && (platform.allows)(&types, role) && !(role == Role::Unnamed && is_promoted)
            {
                break types;
            }
        };

        let mut c_arguments = Vec::new();
        let mut params = Vec::new();
        for index in 0..count {
            let role =
                named.map_or(Role::Argument, |named| if index < named { Role::Named } else { Role::Unnamed });
            let start = c_arguments.len();
            c_arguments.extend(propose(rng, role));
            params.push(start..c_arguments.len());
        }
        let (returns_large_struct, c_results) = match rng.u8(0..8) {
            0 => (true, Vec::new()),
            1 => (false, Vec::new()),
            2 | 3 => (false, members_in_memory(platform, rng, named.is_some())),
            _ => (false, propose(rng, Role::Result { is_variadic: named.is_some() })),
        };

        let types = |names: &[&str]| Vec::from_iter(names.iter().map(|name| platform.value_type(name)));
        let arguments = types(&c_arguments);
        let results = types(&c_results);
        let groups = params.iter().filter(|members| members.len() > 1).cloned().collect();
        let mut case = Self {
            seed,
            c_arguments,
            c_results,
            params,
            named,
            returns_large_struct,
            arguments,
            results,
            groups,
        };
        if platform.passes_structs_as_words {
            case.retry_as_words(platform);
        }
        case
    }

    /// What a RISC-V client does with a struct that is unnamed, or whose members do not all find registers.
    fn retry_as_words<const W: usize>(&mut self, platform: &Platform<W>) {
        for members in self.groups.clone() {
            let places = platform.target.passing(self.signature()).arguments();
            let is_in_registers = places.take(members.end).skip(members.start).all(|it| it.is_in_registers());
            if !is_in_registers || self.named_arguments().is_some_and(|named| named <= members.start) {
                self.arguments[members].fill(platform.target.pointer_type());
            }
        }
    }

    pub fn named_arguments(&self) -> Option<usize> {
        self.named.map(|named| self.params[named - 1].end)
    }

    pub fn signature(&self) -> Signature<'_> {
        self.signature_of(self.arguments.len())
    }

    /// The signature with only so many of the first arguments.
    pub fn signature_of(&self, count: usize) -> Signature<'_> {
        let plain = match self.returns_large_struct {
            true => Signature::with_result_in_memory(&self.arguments[..count]),
            false => Signature::new(&self.arguments[..count], &self.results),
        };
        let groups = &self.groups[..self.groups.partition_point(|members| members.end <= count)];
        let grouped = plain.with_groups(groups).unwrap();
        self.named_arguments().map_or(grouped, |named| grouped.variadic(named))
    }
}

/// Results of any types that find no room in registers, and that C could not pack into them either. None if the
/// compiler returns no structs.
fn members_in_memory<const W: usize>(
    platform: &Platform<W>,
    rng: &mut Rng,
    is_variadic: bool,
) -> Vec<&'static str> {
    let Some(packed_bytes) = platform.packed_result_bytes else { return Vec::new() };
    let target = &platform.target;
    let is_sized = |name: &&str| !target.slot_shape(platform.value_type(name)).scalable;
    let known = Vec::from_iter(platform.types.iter().copied().filter(is_sized));
    loop {
        let names = Vec::from_iter((0..rng.usize(2..=MOST_MEMBERS)).map(|_| *rng.choice(&known).unwrap()));
        let types = Vec::from_iter(names.iter().map(|name| platform.value_type(name)));
        let plain = Signature::new(&[], &types);
        let room = target.passing(if is_variadic { plain.variadic(0) } else { plain }).result_memory();
        if room.is_some_and(|room| room.bytes > packed_bytes) {
            return names;
        }
    }
}
