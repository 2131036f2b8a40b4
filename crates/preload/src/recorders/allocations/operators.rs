//! C++'s `operator new`, which an allocator library serves without calling `malloc`, and which the
//! standard library passes on with another size than was asked for.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::origin::{Allocator, is_in_allocator};
use super::{Block, Call, MALLOC, POSIX_MEMALIGN, counted, origin};
use crate::runtime::interpose::{self, Next};
use crate::runtime::rebind;

/// The size, then the alignment and `std::nothrow` as far as the variant has them.
type New = Next<unsafe extern "C" fn(usize, usize, usize) -> Block>;

macro_rules! operators {
    ($($symbol:literal $c_symbol:literal => $wrapper:ident, $next:ident, $is_aligned:literal;)*) => {
        next! { $(static $next: fn(usize, usize, usize) -> Block = $c_symbol;)* }
        static ALL: &[&New] = &[$(&$next),*];
        $(
            export!($symbol => $wrapper, with_caller);

            unsafe extern "C" fn $wrapper(size: usize, a: usize, b: usize, caller: u64) -> Block {
                // SAFETY: the arguments are the caller's.
                unsafe { new(size, a, b, caller, &$next, $is_aligned) }
            }
        )*
    };
}

operators! {
    "_Znwm" c"_Znwm" => one, ONE, false;
    "_Znam" c"_Znam" => array, ARRAY, false;
    "_ZnwmRKSt9nothrow_t" c"_ZnwmRKSt9nothrow_t" => try_one, TRY_ONE, false;
    "_ZnamRKSt9nothrow_t" c"_ZnamRKSt9nothrow_t" => try_array, TRY_ARRAY, false;
    "_ZnwmSt11align_val_t" c"_ZnwmSt11align_val_t" => aligned_one, ALIGNED_ONE, true;
    "_ZnamSt11align_val_t" c"_ZnamSt11align_val_t" => aligned_array, ALIGNED_ARRAY, true;
    "_ZnwmSt11align_val_tRKSt9nothrow_t" c"_ZnwmSt11align_val_tRKSt9nothrow_t"
        => try_aligned_one, TRY_ALIGNED_ONE, true;
    "_ZnamSt11align_val_tRKSt9nothrow_t" c"_ZnamSt11align_val_tRKSt9nothrow_t"
        => try_aligned_array, TRY_ALIGNED_ARRAY, true;
}

// Who provides the operators:
const UNKNOWN: u8 = 0;
/// The standard library. We do as it would, and leave failures to it.
const STANDARD: u8 = 1;
/// The library that has `malloc`. We count what it returns.
const ALLOCATOR: u8 = 2;
/// The program has its own. We step aside, and count the C functions that those call.
const PROGRAM: u8 = 3;

static PROVIDER: AtomicU8 = AtomicU8::new(UNKNOWN);

/// An exception from `next` passes through, as nothing here needs cleaning up.
///
/// # Safety
/// The arguments must be those that `next` takes.
unsafe extern "C" fn new(
    size: usize,
    second: usize,
    third: usize,
    caller: u64,
    next: &New,
    is_aligned: bool,
) -> Block {
    let provider = Some(PROVIDER.load(Acquire)).filter(|&known| known != UNKNOWN);
    // SAFETY: the caller's promise.
    unsafe {
        let block = match (provider.unwrap_or_else(find_provider), next.known()) {
            (ALLOCATOR, Some(next)) if is_in_allocator(next as usize) => next(size, second, third),
            (STANDARD, _) | (_, None) => match from_c(size, is_aligned.then_some(second)) {
                block if block.is_null() => return next.get()(size, second, third),
                block => block,
            },
            (_, Some(next)) => return next(size, second, third),
        };
        let allocator =
            if is_aligned { Allocator::of(POSIX_MEMALIGN.address()) } else { Allocator::Malloc };
        counted(block, size, Call::fresh(allocator), caller)
    }
}

/// # Safety
/// As for `malloc`.
#[inline(always)]
unsafe fn from_c(size: usize, align: Option<usize>) -> Block {
    let mut block = core::ptr::null_mut();
    // SAFETY: `posix_memalign` checks the alignment.
    unsafe {
        let Some(align) = align else { return MALLOC.get()(size.max(1)) };
        POSIX_MEMALIGN.get()(&mut block, align.max(size_of::<usize>()), size.max(1));
    }
    block
}

#[cold]
fn find_provider() -> u8 {
    let standard = origin::library_of(interpose::first_definition(c"_ZSt15get_new_handlerv"));
    let standard = standard.unwrap_or(0..0);
    let is_standard = |next: &&New| {
        let address = next.address() as u64;
        interpose::is_ours(next.name) && (address == 0 || standard.contains(&address))
    };
    // This looks up every operator, which `new` relies on.
    let are_standard = ALL.iter().filter(|next| is_standard(next)).count() == ALL.len();
    let provider = if is_in_allocator(ONE.address()) {
        ALLOCATOR
    } else if are_standard && interpose::is_ours(MALLOC.name) {
        STANDARD
    } else {
        PROGRAM
    };
    PROVIDER.store(provider, Release);
    provider
}

/// Takes back our exports in a program that starts without C++. A plugin that brings its own
/// operators must get those, or its `delete` would meet our blocks.
///
/// Returns whether that was allowed.
pub(crate) fn withdraw_if_unused() -> bool {
    if ONE.known().is_some() {
        find_provider();
    }
    let mut is_allowed = true;
    for next in ALL.iter().filter(|next| next.known().is_none()) {
        is_allowed &= rebind::withdraw(next.name);
    }
    is_allowed
}
