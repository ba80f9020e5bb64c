//! Writes a model as the statics that `regdefs::tables` lays out.

use std::collections::HashMap;

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

use crate::model::{Aliased, End, Item, Label, Layout, Model, MoveRule, Placement, Requires, Rules};
use crate::model::{Fill, Only, PassRule, Passing, Places, ResultPointer, SavedArgs};
use crate::relations;
use crate::set::Set;

pub fn statics(model: &Model) -> TokenStream {
    let mut encoder =
        Encoder { model, words: model.register_count.div_ceil(64), orders: Distinct::default() };
    let mut groups = Distinct::default();
    let group_of: Vec<_> = model.items.iter().map(|item| groups.index(item.requires)).collect();
    let catalog = encoder.catalog(&group_of);
    let groups = groups.list.iter().enumerate().map(|(group, &needs)| {
        let members = (0..model.register_count).filter(|&reg| group_of[reg] == group).collect();
        let needs = requires(needs);
        let members = encoder.set(&members);
        quote!((#needs, #members))
    });
    let groups = slice(groups);
    let modes: Vec<_> = (0..model.modes.len()).map(|mode| encoder.mode(mode)).collect();
    let orders = slice(encoder.orders.list.iter().map(|order| {
        let mut inverse = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &reg)| inverse[reg] = position);
        let order = column(order.iter().copied());
        let inverse = column(inverse);
        quote!((#order, #inverse))
    }));

    let members: Vec<_> = model.classes.iter().map(|class| class.members).collect();
    let relations = relations::compute(&members, model.register_count);
    let [subunion, intersection, superunion] =
        [relations.subunion, relations.intersection, relations.superunion].map(sparse_column);
    let classes = slice(members.iter().map(|set| words(set, encoder.words)));
    let class_aliases = model.aliases.iter().filter_map(|alias| match alias.of {
        Aliased::Class(class) => Some((&*alias.label.name, Some(class))),
        Aliased::Item(_) => None,
    });
    let class_names = names(spellings(model.classes.iter().map(|class| &class.label)).chain(class_aliases));
    let general_class = option(model.class("GENERAL_REGS").map(number));
    let all_class = number(model.class("ALL_REGS").expect("`ALL_REGS` is added unless declared"));

    let mode_names = names(spellings(&model.modes));
    let feature_names = names(spellings(model.features.iter().map(|feature| &feature.label)));
    let type_names = names(spellings(model.types.iter().map(|ty| &ty.label)));
    let convention_names = names(spellings(model.conventions.iter().map(|each| &each.label)));
    let features = slice(model.features.iter().map(|feature| feature.implies));
    let conventions = slice(model.conventions.iter().map(|convention| requires(convention.requires)));
    let constants = slice(model.constants.iter().map(|(reg, value)| quote!((#reg, #value))));
    let narrowings = slice(model.narrowings.iter().map(|narrowing| {
        let regs = encoder.set(&narrowing.regs);
        let feature = 1u64 << narrowing.feature;
        let bits = u32::from(narrowing.bits);
        quote!(Narrowing { regs: #regs, feature: #feature, bits: #bits })
    }));
    let words = number(encoder.words);
    quote! {
        pub(super) static CATALOG: Catalog = #catalog;
        pub(super) static TABLES: Tables<#words> = Tables {
            catalog: &CATALOG, groups: #groups, mode_names: #mode_names, modes: &[#(#modes),*],
            feature_names: #feature_names, features: #features, class_names: #class_names, classes: #classes,
            general_class: #general_class, all_class: #all_class,
            subunion: #subunion, intersection: #intersection, superunion: #superunion,
            type_names: #type_names, convention_names: #convention_names, conventions: #conventions,
            orders: #orders, constants: #constants, narrowings: #narrowings,
        };
    }
}

/// The expression for a register or view, of any kind.
pub fn reg(model: &Model, item: usize) -> TokenStream {
    let Item { first, count, .. } = model.items[item];
    let [first, count, view] = [first, count, (item + 1).saturating_sub(model.register_count)].map(number);
    quote!(reg(#first, #count, #view))
}

pub fn number(number: usize) -> Literal {
    Literal::usize_unsuffixed(number)
}

struct Encoder<'m> {
    model: &'m Model,
    words: usize,
    orders: Distinct<&'m [usize]>,
}

impl<'m> Encoder<'m> {
    fn catalog(&self, group_of: &[usize]) -> TokenStream {
        let Model { items, register_count, aliases, .. } = self.model;
        let mut texts: Vec<_> = spellings(items.iter().map(|item| &item.label)).collect();
        texts.extend(aliases.iter().filter_map(|alias| match alias.of {
            Aliased::Item(item) => Some((&*alias.label.name, Some(item))),
            Aliased::Class(_) => None,
        }));
        // A printed name also finds its item, unless it is some name already or several print so.
        let declared = texts.len();
        let mut position: HashMap<_, _> =
            texts.iter().enumerate().map(|(at, &(text, _))| (text, at)).collect();
        let printed = column(items.iter().enumerate().map(|(at, item)| {
            let text = *position.entry(&item.printed).or_insert(texts.len());
            if text == texts.len() {
                texts.push((&item.printed, Some(at)));
            } else if text >= declared {
                texts[text].1 = None;
            }
            text
        }));
        let names = names(texts);

        let encodings: Vec<_> = items.iter().map(agreed_encoding).collect();
        let kinds = slice(self.model.kinds.iter().enumerate().map(|(kind, Label { name, .. })| {
            let members = || (0..items.len()).filter(|&item| items[item].kind == kind);
            let mut starting_at = vec![None; *register_count];
            let (upper, rest): (Vec<_>, Vec<_>) = members().partition(|&item| items[item].upper);
            for &item in rest.iter().chain(&upper) {
                starting_at[items[item].first].get_or_insert(item as u16);
            }
            let starting_at = sparse_column(starting_at);
            let by_encoding = sorted_rows(members(), &encodings);
            quote!(KindData { name: #name, starting_at: #starting_at, by_encoding: #by_encoding })
        }));
        let per_item = |field: fn(&Item) -> usize| column(items.iter().map(field));
        let first = per_item(|item| item.first);
        let count = per_item(|item| item.count);
        let kind = per_item(|item| item.kind);
        let scalable = per_item(|item| item.scalable.into());
        let group = column(group_of.iter().copied());
        let encoding = sparse_column(encodings);
        let upper = per_item(|item| item.upper.into());
        let next = sparse_column(next_at_same_register(items));
        let fingerprint = self.model.fingerprint();
        quote!(Catalog {
            fingerprint: #fingerprint, upper: #upper, next: #next,
            register_count: #register_count, names: #names, printed: #printed, first: #first, count: #count,
            kind: #kind, scalable: #scalable, group: #group, encoding: #encoding, kinds: #kinds,
        })
    }

    fn mode(&mut self, mode: usize) -> TokenStream {
        let model = self.model;
        let items = || model.items.iter();
        let bits = column(items().map(|item| item.bits[mode].into()));
        let offset = column(items().map(|item| item.offset[mode].into()));
        let encoding = sparse_column(items().map(|item| item.encoding[mode]).collect());
        let dwarf: Vec<_> = items().map(|item| item.dwarf[mode]).collect();
        let by_dwarf = sorted_rows(0..dwarf.len(), &dwarf);
        let dwarf = sparse_column(dwarf);
        let types = slice(model.types.iter().map(|ty| self.layout(&ty.layouts[mode], ty.scalable)));
        let conventions =
            slice(model.conventions.iter().map(|convention| self.rules(&convention.rules[mode])));
        let moves = slice(model.moves[mode].iter().map(|rule| self.move_rule(rule)));
        let on_request = self.set(&model.on_request[mode]);
        let never_saved = self.set(&model.never_saved[mode]);
        let big_endian = model.big_endian[mode];

        let frame = &model.frames[mode];
        let pointer = |item: Option<usize>| option(item.map(|item| reg(model, item)));
        let [stack, real, arg, virtual_] =
            [frame.stack_pointer, frame.frame_pointer, frame.arg_pointer, frame.virtual_frame_pointer]
                .map(pointer);
        let return_address = pointer(frame.return_address);
        let eliminations = slice(frame.eliminations.iter().map(|&(from, to)| {
            let from = reg(model, from);
            let to = reg(model, to);
            quote!((#from, #to))
        }));
        let stack_bias = frame.stack_bias;
        let return_address_bytes = frame.return_address_bytes;
        let anchor = quote::format_ident!("{}", frame.anchor);
        let frame = super::frame::frame_data(model, mode, |item| reg(model, item), |set| self.set(set));
        quote!(ModeData {
            bits: #bits, offset: #offset, encoding: #encoding, dwarf: #dwarf, by_dwarf: #by_dwarf,
            types: #types, conventions: #conventions, moves: #moves,
            big_endian: #big_endian, on_request: #on_request, never_saved: #never_saved,
            stack_pointer: #stack, frame_pointer: #real, arg_pointer: #arg, virtual_frame_pointer: #virtual_,
            return_address: #return_address, eliminations: #eliminations, anchor: Anchor::#anchor,
            stack_bias: #stack_bias, return_address_bytes: #return_address_bytes, frame: #frame,
        })
    }

    fn layout(&self, layout: &Layout, scalable: bool) -> TokenStream {
        let Layout { bits, slot_bytes, slot_align, .. } = layout;
        let classes = slice(layout.classes.iter().map(|&(features, class)| {
            let class = number(class);
            quote!((#features, #class))
        }));
        let placements = slice(layout.placements.iter().map(|placement| {
            let Placement { features, span, part_bits, last_bits, named_only, .. } = placement;
            let starts = self.set(&placement.starts);
            quote!(Placement {
                features: #features, starts: #starts, span: #span, part_bits: #part_bits, last_bits: #last_bits,
                named_only: #named_only,
            })
        }));
        let slot = quote!(SlotShape { bytes: #slot_bytes, align: #slot_align, scalable: #scalable });
        let member_align = option(layout.member_align);
        quote!(TypeData { bits: #bits, slot: #slot, member_align: #member_align, classes: #classes, placements: #placements })
    }

    fn rules(&mut self, rules: &'m Rules) -> TokenStream {
        let Rules { strict_order, stack_align, home_bytes, .. } = rules;
        let order = self.orders.index(&rules.order);
        let fixed = self.set(&rules.fixed);
        let call_used = self.set(&rules.call_used);
        let keeps = slice(rules.keeps.iter().map(|(regs, bits)| {
            let regs = self.set(regs);
            quote!((#regs, #bits))
        }));
        let args = column(rules.args.iter().copied());
        let returns = column(rules.returns.iter().copied());
        let passing = self.passing(&rules.passing);
        let stack = super::frame::stack_rules(&rules.stack);
        quote!(ConventionData {
            fixed: #fixed, call_used: #call_used, keeps: #keeps, order: #order, strict_order: #strict_order,
            args: #args, returns: #returns, stack_align: #stack_align, home_bytes: #home_bytes, stack: #stack,
            passing: #passing,
        })
    }

    fn passing(&self, passing: &Passing) -> TokenStream {
        let Passing {
            stack_slot,
            pointer,
            returns_pointer,
            pops_pointer,
            pops_aligned,
            extra_home_bytes,
            ..
        } = passing;
        let [args, returns] = [&passing.args, &passing.returns].map(|places| match places {
            Places::List(covered) => {
                let covered = self.set(covered);
                quote!(Places::List(#covered))
            }
            Places::Rules(rules) => {
                let usual = slice((0..self.model.types.len()).map(|ty| column(usual_registers(rules, ty))));
                let offset_bytes = rules.iter().filter_map(PassRule::offset_bytes).min().unwrap_or(0);
                let rules = slice(rules.iter().map(|rule| self.pass_rule(rule)));
                quote!(Places::Rules { rules: #rules, usual: #usual, offset_bytes: #offset_bytes })
            }
        });
        let result_pointer = match passing.result_pointer {
            ResultPointer::Reg(reg) => quote!(Reg(#reg)),
            other => variant(other),
        };
        let callee_pops = option(passing.callee_pops);
        let max_group_bytes = option(passing.max_group_bytes);
        let variadic_saves = slice(passing.variadic_saves.iter().map(|SavedArgs { regs, ty, at }| {
            let regs = column(regs.iter().copied());
            let at = option(*at);
            quote!(SavedArgs { regs: #regs, ty: #ty, at: #at })
        }));
        quote!(PassingData {
            args: #args, returns: #returns, stack_slot: #stack_slot, pointer: #pointer,
            result_pointer: ResultPointer::#result_pointer, returns_pointer: #returns_pointer,
            pops_pointer: #pops_pointer, callee_pops: #callee_pops, pops_aligned: #pops_aligned,
            extra_home_bytes: #extra_home_bytes, max_group_bytes: #max_group_bytes, variadic_saves: #variadic_saves,
        })
    }

    fn pass_rule(&self, rule: &PassRule) -> TokenStream {
        let mut lengths = vec![None; self.model.types.len()];
        let mut parts = vec![None; self.model.types.len()];
        for carried in &rule.types {
            lengths[carried.ty] = Some(carried.length as u16);
            parts[carried.ty] = carried.part.map(|ty| ty as u16);
        }
        let lengths = sparse_column(lengths);
        let parts = sparse_column(parts);
        let only = rule.only.iter().map(variant);
        let fill = variant(rule.fill);
        let overflow = variant(rule.overflow);
        let [regs, copies] = [&rule.regs, &rule.copies].map(|regs| column(regs.iter().copied()));
        let after = option(rule.after.clone().map(column));
        let stack_slot = option(rule.stack_slot);
        let stack_align = option(rule.stack_align);
        let count_in = option(rule.count_in.map(|(reg, ty)| quote!((#reg, #ty))));
        let reg_bytes = rule.reg_bits.div_ceil(8);
        let PassRule { align, power_of_two, by_reference, .. } = rule;
        quote!(PassRule {
            lengths: #lengths, parts: #parts, only: 0 #(| Only::#only as u8)*, after: #after, regs: #regs,
            reg_bytes: #reg_bytes, fill: Fill::#fill, align: #align, overflow: Overflow::#overflow,
            by_reference: #by_reference, stack_slot: #stack_slot, stack_align: #stack_align, copies: #copies,
            count_in: #count_in, power_of_two: #power_of_two,
        })
    }

    fn move_rule(&self, rule: &MoveRule) -> TokenStream {
        let [from, to] = [rule.from, rule.to].map(|end| match end {
            End::Regs(regs) => {
                let regs = self.set(&regs);
                quote!(End::Regs(#regs))
            }
            End::Memory => quote!(End::Memory),
            End::Constant => quote!(End::Constant),
        });
        let features = rule.features;
        let types = words(&rule.types, 4);
        let cost = option(rule.cost);
        let destroys = self.set(&rule.destroys);
        let sparing_cost = option(rule.sparing_cost);
        let at_once = rule.at_once;
        quote!(MoveRule {
            features: #features, types: #types, from: #from, to: #to, cost: #cost,
            destroys: #destroys, sparing_cost: #sparing_cost, at_once: #at_once,
        })
    }

    fn set(&self, set: &Set) -> TokenStream {
        let words = words(set, self.words);
        quote!(RegSet::from_words(#words))
    }
}

/// Numbers values in order of first appearance.
#[derive(Default)]
struct Distinct<T> {
    list: Vec<T>,
}

impl<T: PartialEq> Distinct<T> {
    fn index(&mut self, value: T) -> usize {
        self.list.iter().position(|seen| *seen == value).unwrap_or_else(|| {
            self.list.push(value);
            self.list.len() - 1
        })
    }
}

/// Chains each register to the views that start at it, in order of declaration.
fn next_at_same_register(items: &[Item]) -> Vec<Option<u16>> {
    let mut next = vec![None; items.len()];
    let mut head = vec![None; items.len()];
    for (at, item) in items.iter().enumerate().rev() {
        next[at] = head[item.first].replace(at as u16);
    }
    next
}

fn agreed_encoding(item: &Item) -> Option<u16> {
    let mut present = item.encoding.iter().enumerate().filter(|&(mode, _)| item.requires.has_mode(mode));
    let first = *present.next()?.1;
    first.filter(|_| present.all(|(_, &other)| other == first))
}

fn spellings<'l>(
    labels: impl IntoIterator<Item = &'l Label>,
) -> impl Iterator<Item = (&'l str, Option<usize>)> {
    labels.into_iter().enumerate().map(|(at, label)| (&*label.name, Some(at)))
}

fn names<'t>(spellings: impl IntoIterator<Item = (&'t str, Option<usize>)>) -> TokenStream {
    let (text, owners): (Vec<_>, Vec<_>) = spellings.into_iter().unzip();
    let mut sorted: Vec<_> = (0..text.len()).collect();
    sorted.sort_by_key(|&at| text[at]);
    let owner = sparse_column(owners.into_iter().map(|owner| owner.map(|at| at as u16)).collect());
    let sorted = column(sorted);
    quote!(Names { text: &[#(#text),*], owner: #owner, sorted: #sorted })
}

/// Those of `rows` that have a number, in ascending order of it.
fn sorted_rows(rows: impl Iterator<Item = usize>, numbers: &[Option<u16>]) -> TokenStream {
    let mut rows: Vec<_> = rows.filter(|&row| numbers[row].is_some()).collect();
    rows.sort_by_key(|&row| numbers[row]);
    column(rows)
}

fn column(numbers: impl IntoIterator<Item = usize>) -> TokenStream {
    sparse_column(numbers.into_iter().map(|number| Some(number as u16)).collect())
}

fn sparse_column(numbers: Vec<Option<u16>>) -> TokenStream {
    let bytes: Vec<_> = numbers.into_iter().map(|number| number.unwrap_or(u16::MAX).to_le_bytes()).collect();
    let bytes = Literal::byte_string(bytes.as_flattened());
    quote!(Column(#bytes))
}

fn words(set: &Set, count: usize) -> TokenStream {
    let words = set.words(count);
    quote!([#(#words),*])
}

fn requires(Requires { modes, features }: Requires) -> TokenStream {
    quote!(Requires { modes: #modes, features: #features })
}

fn slice(elements: impl Iterator<Item = impl ToTokens>) -> TokenStream {
    quote!(&[#(#elements),*])
}

fn option(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or_else(|| quote!(None), |value| quote!(Some(#value)))
}

/// The registers of a type's first rule in a call that is not variadic, if it takes just the first that is free.
fn usual_registers(rules: &[PassRule], ty: usize) -> Vec<usize> {
    if rules.iter().any(|rule| rule.offset_bytes().is_some()) {
        return Vec::new();
    }
    let is_variadic = |only: &Only| matches!(only, Only::Unnamed | Only::Variadic);
    let mut candidates = rules.iter().filter(|rule| !rule.only.iter().any(is_variadic));
    let first = candidates.find_map(|rule| Some((rule, rule.types.iter().find(|carried| carried.ty == ty)?)));
    let usual = first.filter(|(rule, carried)| {
        let is_whole = carried.length == 1 && carried.part.is_none();
        let is_for_all = rule.only.iter().all(|only| matches!(only, Only::Named | Only::NotVariadic));
        is_whole && is_for_all && rule.after.is_none() && matches!(rule.fill, Fill::Up | Fill::Gaps)
    });
    usual.map(|(rule, _)| rule.regs.clone()).unwrap_or_default()
}

/// The name of a variant that has no fields.
fn variant(value: impl std::fmt::Debug) -> TokenStream {
    quote::format_ident!("{}", format!("{value:?}")).into_token_stream()
}
