//! Sorts definitions topologically, and reports the cycles among them.

use crate::diagnostics::{Mistakes, Span};
use crate::resolve::scope::{Symbol, Term};

/// A class, an alias or a table of views, and the names that it is defined by.
#[derive(Default)]
pub struct Definition {
    pub name: String,
    pub span: Span,
    /// The names that could be looked up, and whether that was all of them.
    pub terms: Vec<Term>,
    pub complete: bool,
}

impl Definition {
    pub fn all_terms(&self) -> Option<&[Term]> {
        self.complete.then_some(&self.terms)
    }
}

/// The postorder of a depth-first search. A definition in a cycle is still listed; what it uses is then unknown.
pub fn uses_first(
    definitions: &[Definition],
    definition_of: impl Fn(Symbol) -> Option<usize>,
    mistakes: &Mistakes,
) -> Vec<usize> {
    // The path has each definition that is being visited, with the position of its next term.
    let mut order = Vec::new();
    let mut path = Vec::<(usize, usize)>::new();
    let mut started = vec![false; definitions.len()];
    let mut finished = vec![false; definitions.len()];
    for root in 0..definitions.len() {
        if !std::mem::replace(&mut started[root], true) {
            path.push((root, 0));
        }
        while let Some((user, next)) = path.last_mut() {
            let Some(term) = definitions[*user].terms.get(*next) else {
                finished[*user] = true;
                order.push(*user);
                path.pop();
                continue;
            };
            *next += 1;
            match definition_of(term.symbol) {
                Some(used) if !std::mem::replace(&mut started[used], true) => path.push((used, 0)),
                Some(used) if !finished[used] && mistakes.spend(path.len(), term.span).is_some() => {
                    let start = path.iter().take_while(|&&(at, _)| at != used).count();
                    report_cycle(definitions, &path[start..], term.span, mistakes);
                }
                _ => {}
            }
        }
    }
    order
}

fn report_cycle(definitions: &[Definition], cycle: &[(usize, usize)], closed_at: Span, mistakes: &Mistakes) {
    let names = Vec::from_iter(cycle.iter().take(20).map(|&(at, _)| &*definitions[at].name));
    let (first, next_term) = cycle[0];
    let message = format!("`{0}` is defined by itself: {1} -> {0}", names[0], names.join(" -> "));
    let begun_at = definitions[first].terms[next_term - 1].span;
    let help = "list registers instead of one of these names";
    mistakes.conflict(closed_at, message, begun_at, "the cycle begins here", help);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order of classes that use these others, and whether there is a cycle.
    fn sort(uses: &[&[usize]]) -> (Vec<usize>, bool) {
        let term = |&class: &usize| Term::new(Symbol::Class(class), Span::default());
        let definition =
            |used: &&[usize]| Definition { terms: used.iter().map(term).collect(), ..Default::default() };
        let class_of = |symbol| if let Symbol::Class(class) = symbol { Some(class) } else { None };
        let mistakes = Mistakes::default();
        (uses_first(&Vec::from_iter(uses.iter().map(definition)), class_of, &mistakes), !mistakes.is_empty())
    }

    #[test]
    fn what_two_definitions_use_comes_once_and_is_no_cycle() {
        assert_eq!(sort(&[&[1, 2], &[3], &[3], &[]]), (vec![3, 1, 2, 0], false));
    }

    #[test]
    fn a_cycle_is_reported_and_still_listed() {
        assert_eq!(sort(&[&[1], &[2], &[1]]), (vec![2, 1, 0], true));
        assert_eq!(sort(&[&[0]]), (vec![0], true));
    }
}
