//! Merges requests that the search need not tell apart, and deals the starts out again afterwards.
//!
//! A read is dropped if it can follow another read of its value wherever that goes. Requests that hold the
//! same registers from the same starts form a group, whatever their values and types. A read that may or
//! may not end up sharing is a group by itself, and comes after every group that it could follow.

use alloc::vec::Vec;

use super::{Budget, Failure, Mask, Rank, RegisterFile, Request};

#[derive(Default)]
pub struct Groups<const W: usize> {
    pub all: Vec<Group<W>>,
    /// By request.
    roles: Vec<Role>,
    /// The requests by value, leaders first.
    order: Vec<usize>,
    /// The reads of one value that need a start of their own.
    leaders: Vec<usize>,
    /// By request.
    dealt: Vec<Option<Rank>>,
}

pub struct Group<const W: usize> {
    /// Any one of its requests.
    pub model: usize,
    pub count: u32,
    /// Whether its one request may share a start with that of another group.
    pub may_share: bool,
    /// Whether it takes one register from every start.
    pub is_narrow: bool,
    /// Where its inputs are now.
    pub wishes: Mask<W>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    MemberOf(usize),
    Follows(usize),
}

impl<const W: usize> Groups<W> {
    pub fn build(
        &mut self,
        file: &RegisterFile,
        requests: &[Request<W>],
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let Self { all, roles, order, leaders, .. } = self;
        all.clear();
        roles.resize(requests.len(), Role::MemberOf(0));
        order.clear();
        order.extend(0..requests.len());
        order.sort_unstable_by_key(|&index| {
            let request = &requests[index];
            (
                request.shared_value(),
                request.write.is_none(),
                !request.reads_late(),
                request.starts.len(),
                index,
            )
        });
        let value = |index: usize| requests[index].shared_value();
        for reads in order.chunk_by(|&a, &b| value(a).is_some() && value(a) == value(b)) {
            leaders.clear();
            for &index in reads {
                budget.spend(leaders.len())?;
                let request = &requests[index];
                let always_leads = |leader: &Request<W>| {
                    request.can_follow(leader) && (leader.starts - request.starts).is_empty()
                };
                match leaders.iter().find(|&&leader| always_leads(&requests[leader])) {
                    Some(&leader) => roles[index] = Role::Follows(leader),
                    None => leaders.push(index),
                }
            }
            for &index in leaders.iter() {
                budget.spend(leaders.len() + all.len())?;
                let request = &requests[index];
                let may_share =
                    leaders.iter().any(|&other| other != index && may_meet(request, &requests[other]));
                let takes_in = |group: &Group<W>| {
                    !may_share && !group.may_share && are_alike(file, request, &requests[group.model])
                };
                let group = all.iter().position(takes_in).unwrap_or_else(|| {
                    let is_single = |start| request.footprint(file, start).iter().all(|run| run.len() <= 1);
                    let is_narrow = request.starts.into_iter().all(is_single);
                    all.push(Group { model: index, count: 0, may_share, is_narrow, wishes: Mask::EMPTY });
                    all.len() - 1
                });
                all[group].count += 1;
                all[group].wishes |= request.current.map_or(Mask::EMPTY, Mask::of);
                roles[index] = Role::MemberOf(group);
            }
        }
        Ok(())
    }

    /// Turns the starts of each group into a start for each request, leaving inputs where they are.
    pub fn hand_out(
        &mut self,
        requests: &[Request<W>],
        placed: &mut Vec<(usize, Rank)>,
        starts: &mut Vec<Rank>,
    ) {
        self.dealt.clear();
        self.dealt.resize(requests.len(), None);
        for must_stay in [true, false] {
            for (index, request) in requests.iter().enumerate() {
                let (Role::MemberOf(own), None) = (self.roles[index], self.dealt[index]) else { continue };
                let suits = |&(group, start): &(usize, Rank)| {
                    group == own && (!must_stay || request.current == Some(start))
                };
                self.dealt[index] = placed.iter().position(suits).map(|found| placed.swap_remove(found).1);
            }
        }
        starts.clear();
        starts.extend(self.roles.iter().enumerate().map(|(index, &role)| {
            let leader = if let Role::Follows(leader) = role { leader } else { index };
            self.dealt[leader].expect("a group has a start for each member")
        }));
    }
}

fn may_meet<const W: usize>(a: &Request<W>, b: &Request<W>) -> bool {
    a.starts.meets(b.starts) && (a.can_follow(b) || b.can_follow(a))
}

fn are_alike<const W: usize>(file: &RegisterFile, a: &Request<W>, b: &Request<W>) -> bool {
    let form = |it: &Request<W>| {
        (it.read.map(|read| (read.ty, read.is_late)), it.write.map(|write| (write.ty, write.is_early)))
    };
    let hold_the_same = |start| a.footprint(file, start) == b.footprint(file, start);
    a.starts == b.starts && (form(a) == form(b) || a.starts.into_iter().all(hold_the_same))
}
