//! What emulators and virtual machines ask for, under every strategy.

mod alternatives;
mod edges;
mod homes;
mod malformed;
mod stack_maps;
