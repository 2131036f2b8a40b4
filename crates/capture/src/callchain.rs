//! The kernel's call chains, in which a marker tells whose addresses follow it.

use std::num::NonZeroU64;

use crate::Chain;
use crate::fields::Endian;

const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
/// The next word is a cookie, and the user addresses come in a later record that has the same.
const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
/// No address is this high.
const CONTEXT_MAX: u64 = -4095i64 as u64;

/// A chain split by context. Its buffers are used again for each sample.
#[derive(Clone, Default)]
pub(crate) struct Callchain {
    pub(crate) foreign: Vec<u64>,
    pub(crate) kernel: Vec<u64>,
    pub(crate) user: Vec<u64>,
    pub(crate) link_register: Option<NonZeroU64>,
    pub(crate) cookie: Option<u64>,
    /// The last word announces user addresses, and none follow.
    pub(crate) ends_open: bool,
}

/// The words up to and including the first address.
pub(crate) fn up_to_first_address(words: &[u8], endian: Endian) -> &[u8] {
    let markers = endian.words(words).take_while(|&word| word >= CONTEXT_MAX).count();
    words.get(..(markers + 1) * 8).unwrap_or(words)
}

impl Callchain {
    /// Replaces the content. Addresses before any marker are the user's.
    #[inline]
    pub(crate) fn set(&mut self, words: &[u8], endian: Endian) {
        self.foreign.clear();
        self.kernel.clear();
        self.user.clear();
        self.link_register = None;
        self.cookie = None;
        self.ends_open = false;
        let (mut part, mut has_user_marker) = (&mut self.user, false);
        let mut rest = endian.fields(words);
        loop {
            let is_address = |word: &u64| (1..CONTEXT_MAX).contains(word);
            let addresses = endian.words(rest.rest()).take_while(is_address).count();
            part.extend(endian.words(rest.array(addresses as u64, 8).unwrap_or_default()));
            let Some(word) = rest.u64() else { return };
            self.ends_open = word == CONTEXT_USER && rest.rest().len() < 8;
            match word {
                // A walk by frame pointers often ends on a return address of 0.
                0 if !part.is_empty() => {}
                ..CONTEXT_MAX => part.push(word),
                // The kernel's part comes first, so this is a word that a walk found on the stack.
                CONTEXT_KERNEL if has_user_marker => part.push(word),
                CONTEXT_KERNEL => part = &mut self.kernel,
                CONTEXT_USER => (part, has_user_marker) = (&mut self.user, true),
                CONTEXT_USER_DEFERRED => self.cookie = rest.u64(),
                // Markers are multiples of 32. The rest is what a walk found on the stack.
                _ if word % 32 != 0 => part.push(word),
                _ => part = &mut self.foreign,
            }
        }
    }

    #[inline]
    pub(crate) fn as_chain(&self) -> Chain<'_> {
        Chain {
            foreign: &self.foreign,
            kernel: &self.kernel,
            user: &self.user,
            link_register: self.link_register,
            ..Chain::default()
        }
    }
}
