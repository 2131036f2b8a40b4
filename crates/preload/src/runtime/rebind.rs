//! Changes which function a symbol stands for, once the dynamic linker has loaded the program.
//!
//! It is for the program's start, or for a caller that holds the dynamic linker's lock.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::layout::Segment;
use crate::runtime::{interpose, late, pages};
use crate::sys;
use crate::walk::Module;

/// The offset of `st_value` in an `Elf64_Sym`.
const ST_VALUE: u64 = 8;

/// Takes back an export: the dynamic linker passes over a symbol whose value is 0. Returns whether
/// that was allowed.
pub(crate) fn withdraw(name: &CStr) -> bool {
    if late::is_late() || !interpose::is_ours(name) {
        return true;
    }
    let Some((module, symbol)) = symbol_at(interpose::first_definition(name) as u64) else {
        return false;
    };
    // SAFETY: the symbol is ours.
    unsafe { define(&module, symbol, module.bias) }
}

/// Sends the program's calls of each function to its wrapper, as if this library exported the
/// wrapper under the function's names. Returns whether that was allowed.
///
/// # Safety
/// `pairs` must hold the addresses of functions in `owner`, each with a wrapper that can stand in.
pub(crate) unsafe fn redirect(owner: &Module, pairs: &[(u64, u64)]) -> bool {
    let mut is_allowed = true;
    // What is looked up from now on: by lazy binding, in a plugin, or by `dlsym`.
    for &(function, wrapper) in pairs {
        // Each round takes one of the function's names.
        while is_allowed && let Some((_, symbol)) = symbol_at(function) {
            // SAFETY: the caller answers for the wrapper.
            is_allowed = unsafe { define(owner, symbol, wrapper) };
        }
    }
    // What has been bound already.
    Module::for_each(&mut |module| {
        let wrapper_of = |bound| Some(pairs.iter().find(|pair| pair.0 == bound)?.1);
        // SAFETY: the wrapper can stand in.
        is_allowed &= module.bias == owner.bias || unsafe { replace_bound(&module, wrapper_of) };
    });
    is_allowed
}

/// Gives a dynamic symbol of `module` another address. Returns whether that was allowed.
///
/// # Safety
/// The program must be able to run with it.
pub(crate) unsafe fn define(module: &Module, symbol: u64, address: u64) -> bool {
    let value = address.wrapping_sub(module.bias);
    // SAFETY: the linker adds the bias again.
    unsafe { change(module, symbol + ST_VALUE, |word| word.store(value, Release)) }
}

/// Offers `replacement` each address that the dynamic linker has bound in `module`. Returns
/// whether the changes were allowed.
///
/// # Safety
/// Each replacement must be able to stand in.
pub(crate) unsafe fn replace_bound(
    module: &Module,
    replacement: impl Fn(u64) -> Option<u64>,
) -> bool {
    let mut is_allowed = true;
    for place in bound_places(module) {
        let Some(&value) = module.bytes_from(place).and_then(<[u8]>::first_chunk) else {
            continue;
        };
        let bound = u64::from_ne_bytes(value);
        if let Some(new) = replacement(bound) {
            // The place can be a variable, which the program may be setting just now.
            let exchange =
                |word: &AtomicU64| _ = word.compare_exchange(bound, new, Release, Relaxed);
            // SAFETY: the caller's promise.
            is_allowed &= unsafe { change(module, place, exchange) };
        }
    }
    is_allowed
}

/// The address of a dynamic symbol that starts at `address`, with its module.
pub(crate) fn symbol_at(address: u64) -> Option<(Module, u64)> {
    unsafe extern "C" {
        fn dladdr1(address: u64, info: &mut [u64; 4], symbol: &mut u64, flags: i32) -> i32;
    }
    const RTLD_DL_SYMENT: i32 = 1;
    let (mut info, mut symbol) = ([0; 4], 0);
    // SAFETY: `info` is a `Dl_info`, and a module that was there at the start stays loaded.
    unsafe {
        let is_found = dladdr1(address, &mut info, &mut symbol, RTLD_DL_SYMENT) != 0;
        let [_, _, _, dli_saddr] = info;
        if !is_found || symbol == 0 || dli_saddr != address {
            return None;
        }
        Some((Module::containing(address)?, symbol))
    }
}

/// The addresses that the dynamic linker fills with the address of a symbol.
fn bound_places(module: &Module) -> impl Iterator<Item = u64> {
    const DT_PLTRELSZ: u64 = 2;
    const DT_RELA: u64 = 7;
    const DT_RELASZ: u64 = 8;
    const DT_JMPREL: u64 = 23;
    let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)];
    let relocations = tables.into_iter().filter_map(|(start, size)| table(module, start, size));
    relocations.flatten().filter_map(|&[r_offset, r_info, _r_addend]| {
        let has_symbol = r_info >> 32 != 0;
        (has_symbol && r_offset % 8 == 0).then(|| module.bias.wrapping_add(r_offset))
    })
}

/// The `Elf64_Rela` entries whose start and size the dynamic section gives under these tags.
fn table(module: &Module, start_tag: u64, size_tag: u64) -> Option<&'static [[u64; 3]]> {
    let dynamic = entries::<2>(module.content(module.segment(Segment::PT_DYNAMIC)?)?);
    let value = |wanted| {
        let mut used = dynamic.iter().take_while(|&&[tag, _]| tag != 0);
        used.find(|&&[tag, _]| tag == wanted).map(|&[_, value]| value)
    };
    let start = value(start_tag)?;
    // The linker has added the bias, unless the dynamic section is read-only.
    let bytes =
        module.bytes_from(start).or_else(|| module.bytes_from(start.wrapping_add(module.bias)))?;
    Some(entries(bytes.get(..value(size_tag)? as usize)?))
}

fn entries<const WORDS: usize>(bytes: &[u8]) -> &[[u64; WORDS]] {
    // SAFETY: any bytes are numbers.
    unsafe { bytes.align_to().1 }
}

/// Changes a word of a module, even in a read-only page. Returns whether that was allowed.
///
/// # Safety
/// The address must be aligned, and the program must be able to run with the new value.
unsafe fn change(module: &Module, address: u64, write: impl FnOnce(&AtomicU64)) -> bool {
    const PROT_READ: usize = 1;
    const PROT_WRITE: usize = 2;
    const PROT_EXEC: usize = 4;
    let Some(segment) = module.segment_at(address) else { return false };
    let page_of = |address: u64| address & !(pages::size() as u64 - 1);
    let is_relro = module.segment(Segment::PT_GNU_RELRO).is_some_and(|relro| {
        let range = relro.range(module.bias);
        (page_of(range.start)..page_of(range.end)).contains(&address)
    });
    let is_writable = segment.is_writable() && !is_relro;
    let rights = if segment.is_code() { PROT_READ | PROT_EXEC } else { PROT_READ };
    // SAFETY: the page keeps its other rights while it is writable, and then gets its own back.
    unsafe {
        let protect =
            |rights| sys::call(sys::MPROTECT, [page_of(address) as usize, 1, rights]).is_ok();
        if !is_writable && !protect(rights | PROT_WRITE) {
            return false;
        }
        write(AtomicU64::from_ptr(address as *mut u64));
        is_writable || protect(rights)
    }
}
