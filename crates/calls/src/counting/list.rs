//! A list that any thread can add to or read without a lock. Its items are never freed.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::{iter, ptr};

pub(crate) struct List<T> {
    newest: AtomicPtr<Node<T>>,
}

struct Node<T> {
    item: T,
    older: AtomicPtr<Node<T>>,
}

impl<T: Sync + 'static> List<T> {
    pub(crate) const fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()) }
    }

    pub(crate) fn push(&self, item: T) -> &'static T {
        let node: &Node<T> = Box::leak(Box::new(Node { item, older: AtomicPtr::default() }));
        _ = self.newest.fetch_update(SeqCst, SeqCst, |older| {
            node.older.store(older, SeqCst);
            Some(ptr::from_ref(node).cast_mut())
        });
        &node.item
    }

    /// The items so far, newest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> {
        // SAFETY: a link is null or leads to a leaked node, to which only shared references exist.
        let follow = |link: &AtomicPtr<Node<T>>| unsafe { link.load(SeqCst).as_ref() };
        iter::successors(follow(&self.newest), move |node| follow(&node.older)).map(|it| &it.item)
    }

    pub(crate) fn clear(&self) {
        self.newest.store(ptr::null_mut(), SeqCst);
    }
}
