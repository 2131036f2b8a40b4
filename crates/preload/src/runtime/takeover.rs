//! Puts the wrappers in front of a running program's functions, as preloading would have, and
//! takes them away again.
//!
//! The caller must hold the dynamic linker's lock, so that no module is half loaded.

use core::ffi::CStr;

use crate::runtime::{interpose, late_lookup, rebind};
use crate::walk::Module;

/// More than the library has wrappers, and than their functions have names.
const ROOM: usize = 256;

/// Wrappers that call another function than the one that they stand in for.
const WITHOUT_NEXT: [&CStr; 5] = [c"execl", c"execle", c"execlp", c"execv", c"execvp"];

/// All zeros is one that is still to be planned.
pub(crate) struct Takeover {
    /// Each function with its wrapper.
    pairs: [(u64, u64); ROOM],
    pair_count: usize,
    /// The address of each dynamic symbol that has been changed, with its place in `pairs`.
    symbols: [(u64, usize); ROOM],
    symbol_count: usize,
}

impl Takeover {
    pub(crate) const EMPTY: Self =
        Self { pairs: [(0, 0); ROOM], pair_count: 0, symbols: [(0, 0); ROOM], symbol_count: 0 };

    /// Returns whether that was allowed.
    pub(crate) fn begin(&mut self) -> bool {
        if self.pair_count == 0 {
            self.plan();
        }
        let is_allowed = self.change_symbols(true) && self.change_bindings(true);
        if !is_allowed {
            self.end();
        }
        is_allowed
    }

    pub(crate) fn end(&mut self) {
        self.change_symbols(false);
        self.change_bindings(false);
    }

    fn plan(&mut self) {
        let with_next = interpose::all_next().iter().map(|next| (next.name, next.address()));
        let others = WITHOUT_NEXT.map(|name| (name, interpose::next_definition(name, None)));
        for (name, function) in with_next.chain(others) {
            let (function, wrapper) = (function as u64, late_lookup::in_this_library(name) as u64);
            if function != 0 && wrapper != 0 && self.pair_count < ROOM {
                self.pairs[self.pair_count] = (function, wrapper);
                self.pair_count += 1;
            }
        }
    }

    /// This decides what is looked up from now on: by lazy binding, in a plugin, or by `dlsym`.
    fn change_symbols(&mut self, to_wrappers: bool) -> bool {
        let mut is_allowed = true;
        for &(symbol, pair) in &self.symbols[..self.symbol_count] {
            let (function, wrapper) = self.pairs[pair];
            is_allowed &= define(symbol, if to_wrappers { wrapper } else { function });
        }
        if !to_wrappers || self.symbol_count != 0 {
            return is_allowed;
        }
        for (pair, &(function, wrapper)) in self.pairs[..self.pair_count].iter().enumerate() {
            // Each round takes one of the function's names.
            while self.symbol_count < ROOM
                && let Some((_, symbol)) = rebind::symbol_at(function)
            {
                if !define(symbol, wrapper) {
                    self.change_symbols(false);
                    self.symbol_count = 0;
                    return false;
                }
                self.symbols[self.symbol_count] = (symbol, pair);
                self.symbol_count += 1;
            }
        }
        true
    }

    /// This changes what has been looked up already.
    fn change_bindings(&self, to_wrappers: bool) -> bool {
        let mut is_allowed = true;
        let libc = module_of(interpose::first_definition(c"gnu_get_libc_version") as u64);
        Module::for_each(&mut |module| {
            if late_lookup::is_this_library(&module) {
                return;
            }
            // libc's calls are the program's, but an allocator library's are to itself.
            let is_libc = libc.is_some_and(|libc| libc.bias == module.bias);
            let replacement = |bound: u64| {
                let mut pairs = self.pairs[..self.pair_count].iter();
                if to_wrappers {
                    let &(function, wrapper) = pairs.find(|&&(function, _)| function == bound)?;
                    (is_libc || module.segment_around(function).is_none()).then_some(wrapper)
                } else {
                    pairs.find(|&&(_, wrapper)| wrapper == bound).map(|&(function, _)| function)
                }
            };
            // SAFETY: a function and its wrapper can stand in for each other.
            is_allowed &= unsafe { rebind::replace_bound(&module, replacement) };
        });
        is_allowed
    }
}

fn define(symbol: u64, address: u64) -> bool {
    // SAFETY: the address is the symbol's own function, or its wrapper.
    module_of(symbol).is_some_and(|module| unsafe { rebind::define(&module, symbol, address) })
}

fn module_of(address: u64) -> Option<Module> {
    // SAFETY: a lookup from this library, which stays, makes the module stay too.
    unsafe { Module::containing(address) }
}
