//! The search and its parts, on problems that are stated by register number.

use alloc::{vec, vec::Vec};

use super::{Budget, Failure, Mask, Problem, Rank, Read, RegisterFile, Request, Search, Write};
use super::{groups::Groups, negotiation::Negotiation, pending::Pending};
use crate::Reg;
use crate::allocator::regfile::TypeId;
use crate::allocator::table::EntityRef;

// The order is scrambled, so that a run's ranks are not consecutive.
crate::machine!(mod line = inline r#"
    [[registers]]
    bank = "r"
    names = ["r0-r39"]
    bits = 8

    [types]
    one = { bits = 8, in = ["r"] }
    two = { bits = 16, in = ["r"] }
    three = { bits = 24, in = ["r"] }

    [allocation]
    order = ["r3", "r1", "r20-r39", "r0", "r2", "r4-r19"]

    [conventions.c]
    call_used = ["r0-r39"]
"#);

/// The type that takes this many registers.
fn of_width(registers: usize) -> TypeId {
    TypeId::new(registers - 1)
}

/// States requests and results by register number.
struct Bench {
    file: RegisterFile,
    search: Search<2>,
}

impl Bench {
    fn new() -> Self {
        let target = line::target(line::modes::DEFAULT, line::conventions::C);
        let mut file = RegisterFile::new(&target);
        assert!(
            line::MACHINE.types().map(|ty| file.prepare_type(&target, ty)).eq([0, 1, 2].map(TypeId::new))
        );
        Self { file, search: Search::default() }
    }

    fn rank(&self, number: usize) -> Rank {
        self.file.rank(Reg::from_index(number)).unwrap()
    }

    fn set(&self, numbers: impl IntoIterator<Item = usize>) -> Mask<2> {
        numbers.into_iter().fold(Mask::EMPTY, |set, number| set | Mask::of(self.rank(number)))
    }

    fn read(&self, value: u32, ty: TypeId, starts: impl IntoIterator<Item = usize>) -> Request<2> {
        let read = Some(Read { value, ty, is_late: false });
        Request { starts: self.set(starts), read, write: None, current: None }
    }

    fn place(&mut self, requests: &[Request<2>], busy: Mask<2>) -> Result<Vec<usize>, Failure> {
        let starts = self.search.place(&self.file, requests, busy)?.to_vec();
        assert_eq!(starts.len(), requests.len());
        assert!((1..=starts.len()).all(|end| self.last_agrees(requests, &starts[..end])), "{requests:?}");
        Ok(starts.into_iter().map(|start| super::number(&self.file, start)).collect())
    }

    /// Whether the last of these starts keeps the rules with those before it.
    fn last_agrees(&self, requests: &[Request<2>], starts: &[Rank]) -> bool {
        // Each run that is held: when, which, and by a read of what value from where, if it may be shared.
        let holdings = |index: usize| {
            let Request { read, write, .. } = requests[index];
            let start = starts[index];
            let run = |ty| self.file.run::<2>(ty, start);
            let is_private = write.is_some_and(|write| write.is_early);
            let read =
                read.map(|it| ([true, it.is_late], run(it.ty), (!is_private).then_some((it.value, start))));
            read.into_iter().chain(write.map(|it| ([it.is_early, true], run(it.ty), None)))
        };
        let last = starts.len() - 1;
        requests[last].starts.has(starts[last])
            && (0..last).flat_map(holdings).all(|(when, run, read)| {
                holdings(last).all(|(other_when, other_run, other_read)| {
                    let at_once = (when[0] && other_when[0]) || (when[1] && other_when[1]);
                    !at_once || !run.meets(other_run) || (read.is_some() && read == other_read)
                })
            })
    }

    fn small_problem(&self, rng: &mut fastrand::Rng) -> Vec<Request<2>> {
        let size = rng.usize(3..9);
        let values = rng.u32(1..7);
        let classes = [(); 3].map(|()| self.set((0..size).filter(|_| rng.u8(..3) > 0)));
        let types = [of_width(1), of_width(2), of_width(1), of_width(3)];
        let request = |_| {
            let value = rng.u32(..values);
            let write = Write { ty: types[rng.usize(..4)], is_early: rng.u8(..4) == 0 };
            let write = (rng.u8(..3) == 0).then_some(write);
            let read =
                Read { value, ty: types[value as usize % 4], is_late: write.is_none() && rng.u8(..3) == 0 };
            let read = (write.is_none() || rng.bool()).then_some(read);
            let current = read.map(|_| self.rank(rng.usize(..size)));
            Request { starts: classes[rng.usize(..3)], read, write, current }
        };
        Vec::from_iter((0..size).map(request))
    }

    fn brute_force(&self, requests: &[Request<2>], starts: &mut Vec<Rank>) -> bool {
        let Some(next) = requests.get(starts.len()) else { return true };
        next.starts.into_iter().any(|start| {
            starts.push(start);
            let is_solved = self.last_agrees(requests, starts) && self.brute_force(requests, starts);
            starts.pop();
            is_solved
        })
    }
}

#[test]
fn small_problems_agree_with_brute_force() {
    let mut bench = Bench::new();
    let mut rng = fastrand::Rng::with_seed(0);
    let mut counts = [0; 2];
    for _ in 0..20_000 {
        let requests = bench.small_problem(&mut rng);
        let is_solvable = bench.brute_force(&requests, &mut Vec::new());
        counts[usize::from(is_solvable)] += 1;
        let expected = if is_solvable { Ok(()) } else { Err(Failure::Impossible) };
        assert_eq!(bench.place(&requests, Mask::EMPTY).map(drop), expected, "{requests:?}");
    }
    assert!(counts.iter().all(|&count| count > 4000), "too few of one kind: {counts:?}");
}

#[test]
fn inputs_stay_where_they_are_and_the_rest_avoid_busy_registers() {
    let mut bench = Bench::new();
    let at = |number: usize, request| Request { current: Some(bench.rank(number)), ..request };
    let requests = [
        at(9, bench.read(0, of_width(2), 0..11)),
        at(4, bench.read(1, of_width(2), 0..11)),
        at(7, bench.read(2, of_width(1), 0..12)),
        bench.read(3, of_width(1), [7]),
    ];
    let busy = bench.set((0..12).filter(|&number| number != 8));
    assert_eq!(bench.place(&requests, busy), Ok(vec![9, 4, 8, 7]));
}

#[test]
fn pairs_are_counted_by_the_stretch() {
    let mut bench = Bench::new();
    // Two fixed registers leave stretches of 13, 13 and 12: 38 registers, but only 18 pairs.
    let mut requests = vec![bench.read(0, of_width(1), [13]), bench.read(1, of_width(1), [27])];
    requests.extend((2..21).map(|value| bench.read(value, of_width(2), 0..39)));
    assert_eq!(bench.place(&requests, Mask::EMPTY), Err(Failure::Impossible));
    assert!(bench.place(&requests[..20], Mask::EMPTY).is_ok());
}

#[test]
fn thousands_of_reads_of_one_value_share_a_start() {
    let mut bench = Bench::new();
    let requests = vec![bench.read(0, of_width(3), [5]); 60_000];
    let expected = vec![bench.rank(5); 60_000];
    assert_eq!(bench.search.place(&bench.file, &requests, Mask::EMPTY).unwrap(), expected);
}

#[test]
fn only_the_requests_in_conflict_are_blamed() {
    let mut bench = Bench::new();
    let requests = [
        bench.read(0, of_width(1), 0..9),
        bench.read(1, of_width(2), 0..2),
        bench.read(2, of_width(2), 0..9),
        bench.read(3, of_width(1), [1]),
    ];
    assert_eq!(bench.search.culprits(&bench.file, &requests), [1, 3]);
}

#[test]
fn a_search_out_of_steps_gives_up() {
    let mut bench = Bench::new();
    let requests = Vec::from_iter((0..9).map(|value| bench.read(value, of_width(2), 0..20 + value as usize)));
    let outcome = bench.search.solve(&bench.file, &requests, Mask::EMPTY, &mut Budget(100));
    assert_eq!(outcome, Err(Failure::GaveUp));
}

#[test]
fn ties_take_the_longer_of_their_runs() {
    let mut bench = Bench::new();
    // Either moment has 28 of the 40 registers in use, but the ties need 42. No two have the same starts.
    let tie = |value: u32| {
        let [read, written] = if value.is_multiple_of(2) { [1, 3] } else { [3, 1] }.map(of_width);
        let starts = (0..38).filter(|&start| start != value as usize + 5);
        Request { write: Some(Write { ty: written, is_early: false }), ..bench.read(value, read, starts) }
    };
    let requests = Vec::from_iter((0..14).map(tie));
    let outcome = bench.search.solve(&bench.file, &requests, Mask::EMPTY, &mut Budget(10_000));
    assert_eq!(outcome, Err(Failure::Impossible));
    assert!(bench.place(&requests[..13], Mask::EMPTY).is_ok());
}

#[test]
fn local_search_alone_keeps_the_rules_and_places_what_can_be() {
    let mut bench = Bench::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut placed = 0;
    let mut groups = Groups::default();
    let mut negotiation = Negotiation::default();
    let mut starts = Vec::new();
    for _ in 0..2000 {
        let requests = bench.small_problem(&mut rng);
        if requests.iter().any(|request| request.starts.is_empty()) {
            continue;
        }
        groups.build(&bench.file, &requests, &mut Budget(usize::MAX)).unwrap();
        let problem = Problem { file: &bench.file, requests: &requests, groups: &groups, busy: Mask::EMPTY };
        let all = Vec::from_iter((0..groups.all.len()).map(|group| Pending::new(problem, group)));
        negotiation.begin(problem, &all);
        let is_settled = (0..500).any(|_| negotiation.round().is_none());
        assert_eq!(is_settled, bench.place(&requests, Mask::EMPTY).is_ok(), "{requests:?}");
        if is_settled {
            groups.hand_out(&requests, &mut negotiation.placement().collect(), &mut starts);
            assert!(
                (1..=starts.len()).all(|end| bench.last_agrees(&requests, &starts[..end])),
                "{requests:?}"
            );
            placed += 1;
        }
    }
    assert!(placed > 400, "only {placed} were placed");
}
