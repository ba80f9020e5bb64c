//! Prints the results as tables: relative to Ion if it ran, and else in absolute figures.

use crate::race::{Race, SMALL};
use regdefs_tests::corpus::{Contender, Cost};
use std::cmp::Reverse;

const LOSSES_SHOWN: usize = 12;

/// One allocator's figures on a set of functions.
#[derive(Clone, Copy)]
pub struct Score {
    /// Instructions a microsecond, or that as a multiple of Ion's.
    pub speed: f64,
    pub cost: f64,
    /// The geometric mean of each function's cost + 1.
    pub per_function: f64,
}

pub struct Report {
    names: Vec<String>,
    races: Vec<Race>,
}

impl Report {
    /// Prints the head of the main table.
    pub fn start(contenders: &[Contender]) -> Report {
        let names = contenders.iter().map(|contender| contender.name().to_owned()).collect();
        let report = Report { names, races: Vec::new() };
        if report.is_relative() {
            println!("Ion's figures are absolute, with speed in instructions a microsecond.");
            println!("The others are multiples of Ion's. `each` is the per-function cost.\n");
        } else {
            println!("Speed is in instructions a microsecond. `each` is the per-function cost.\n");
        }
        report.print_row("", |who| report.names[who].clone());
        report.print_row("", |who| report.columns(who, ["speed", "cost", "each"].map(String::from)));
        report
    }

    /// Whether Ion ran. It is then the first allocator.
    pub fn is_relative(&self) -> bool {
        self.names[0] == "Ion"
    }

    /// Prints one file's row.
    pub fn add(&mut self, race: Race) {
        let races = std::slice::from_ref(&race);
        self.print_scores(&race.file, |who| pooled(races, who, false));
        self.races.push(race);
    }

    /// Prints the rows that cover all files.
    pub fn summarise(&self) {
        println!();
        self.print_scores("geometric mean", |who| mean(&self.per_file(who)));
        if self.is_relative() {
            self.print_row("worst file", |who| match who {
                0 => String::new(),
                _ => self.cell(who, self.ratios(who).into_iter().reduce(Score::worst).expect("a file")),
            });
        }
        self.print_scores(&format!("under {SMALL} instructions"), |who| pooled(&self.races, who, true));
    }

    /// The scores of allocator `who` on each file, as multiples of Ion's.
    pub fn ratios(&self, who: usize) -> Vec<Score> {
        self.per_file(who).into_iter().zip(self.per_file(0)).map(|(score, ion)| score.over(ion)).collect()
    }

    /// Prints what each allocator's cost on each file is made of.
    pub fn print_parts(&self) {
        println!("\nEach part's cost with loop weights, and in brackets its plain count.\n");
        let line = |label: &str, cells: [String; 5]| {
            println!("{label:32}{}", cells.map(|cell| format!("{cell:>21}")).concat());
        };
        line("", ["moves", "loads", "stores", "memory operands", "costly registers"].map(String::from));
        for race in &self.races {
            for (name, entry) in self.names.iter().zip(&race.entries) {
                let mut sum = Cost::default();
                entry.costs.iter().for_each(|&cost| sum += cost);
                let priced = sum.weighted.priced();
                let plain = sum.plain.to_array();
                let cells = std::array::from_fn(|part| format!("{} ({})", priced[part], plain[part]));
                line(&format!("{} {name}", race.file), cells);
            }
        }
    }

    /// Prints the functions on which each allocator adds the largest share to Ion's cost for the file.
    pub fn print_losses(&self) {
        for who in (1..self.names.len()).filter(|_| self.is_relative()) {
            let mut losses = Vec::new();
            for race in &self.races {
                let ion = &race.entries[0].costs;
                let costs = &race.entries[who].costs;
                let whole = ion.iter().map(Cost::total).sum::<u64>().max(1);
                for (index, (ion, cost)) in ion.iter().zip(costs).enumerate() {
                    let loss = cost.total().saturating_sub(ion.total());
                    losses.extend((loss > 0).then_some((loss * 1_000_000 / whole, race, index, ion, cost)));
                }
            }
            losses.sort_by_key(|loss| Reverse(loss.0));
            println!("\n{} costs more than Ion on {} functions. The worst:", self.names[who], losses.len());
            for (_, race, index, ion, cost) in losses.into_iter().take(LOSSES_SHOWN) {
                let [ours, ion] =
                    [cost, ion].map(|cost| format!("{} {:?}", cost.total(), cost.weighted.priced()));
                println!(
                    "  {} #{index}, {} instructions: {ours} against {ion}",
                    race.file, race.sizes[index]
                );
            }
        }
    }

    fn per_file(&self, who: usize) -> Vec<Score> {
        self.races.chunks(1).map(|race| pooled(race, who, false)).collect()
    }

    fn is_ratio(&self, who: usize) -> bool {
        self.is_relative() && who > 0
    }

    fn print_scores(&self, label: &str, score: impl Fn(usize) -> Score) {
        self.print_row(label, |who| {
            self.cell(who, if self.is_ratio(who) { score(who).over(score(0)) } else { score(who) })
        });
    }

    fn cell(&self, who: usize, score: Score) -> String {
        let decimals = if self.is_ratio(who) { [2, 3, 3] } else { [2, 0, 2] };
        let figures = [score.speed, score.cost, score.per_function];
        let text = |i: usize| {
            if figures[i].is_nan() { "-".into() } else { format!("{:.*}", decimals[i], figures[i]) }
        };
        self.columns(who, std::array::from_fn(text))
    }

    fn columns(&self, who: usize, [speed, cost, each]: [String; 3]) -> String {
        let width = if self.is_ratio(who) { 6 } else { 10 };
        format!("{speed:>5} {cost:>width$} {each:>7}")
    }

    fn print_row(&self, label: &str, cell: impl Fn(usize) -> String) {
        let width = |who| self.columns(who, Default::default()).len();
        let cells: String =
            (0..self.names.len()).map(|who| format!(" | {:1$}", cell(who), width(who))).collect();
        println!("{label:22}{}", cells.trim_end());
    }
}

impl Score {
    fn over(self, base: Score) -> Score {
        Score {
            speed: self.speed / base.speed,
            cost: self.cost / base.cost,
            per_function: self.per_function / base.per_function,
        }
    }

    fn worst(self, other: Score) -> Score {
        Score {
            speed: self.speed.min(other.speed),
            cost: self.cost.max(other.cost),
            per_function: self.per_function.max(other.per_function),
        }
    }
}

/// The geometric mean of each figure.
pub fn mean(scores: &[Score]) -> Score {
    Score {
        speed: geometric_mean(scores.iter().map(|score| score.speed)),
        cost: geometric_mean(scores.iter().map(|score| score.cost)),
        per_function: geometric_mean(scores.iter().map(|score| score.per_function)),
    }
}

fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}

/// The score of allocator `who` on the functions of all `races` together, or on just the small ones.
fn pooled(races: &[Race], who: usize, small: bool) -> Score {
    let mut seconds = 0.0;
    let mut insts = 0;
    let mut costs = Vec::new();
    for race in races {
        let entry = &race.entries[who];
        seconds += if small { entry.seconds_on_small } else { entry.seconds };
        for (size, cost) in race.sizes.iter().zip(&entry.costs).filter(|&(&size, _)| !small || size < SMALL) {
            insts += size;
            costs.push(cost.total() as f64);
        }
    }
    Score {
        speed: insts as f64 / (seconds * 1e6),
        cost: costs.iter().sum(),
        per_function: geometric_mean(costs.iter().map(|cost| cost + 1.0)),
    }
}
