//! The layers of the containers that processes ran in.

use foldhash::HashMap;

use crate::fields::Fields;
use crate::{Sink, Symbols};

/// More layers than an overlay file system can have.
const MAX_LAYERS: usize = 512;

/// By pid.
#[derive(Default)]
pub(super) struct Overlays<'a>(HashMap<i32, Vec<Layer<'a>>>);

#[derive(Clone, Copy)]
struct Layer<'a> {
    /// 0 is the uppermost.
    depth: u8,
    on_host: &'a [u8],
    in_container: &'a [u8],
}

impl<'a> Overlays<'a> {
    /// Takes an `OVERLAY`. `None` if it is malformed.
    pub(super) fn note(&mut self, pid: i32, mut body: Fields<'a>) -> Option<()> {
        // Three bytes of padding follow, and the lengths of the two paths.
        let depth = body.bytes(8)?[0];
        let layer = Layer { depth, on_host: body.c_string()?, in_container: body.c_string()? };
        let layers = self.0.entry(pid).or_default();
        if layers.len() < MAX_LAYERS {
            layers.insert(layers.partition_point(|other| other.depth <= depth), layer);
        }
        Some(())
    }

    /// sysprof lists the layers only of the processes that ran when it started.
    pub(super) fn fork(&mut self, parent: i32, child: i32, sink: &mut dyn Sink) {
        if let Some(layers) = self.0.get(&parent).filter(|_| !self.0.contains_key(&child)) {
            self.0.insert(child, layers.clone());
        }
        self.send(child, sink);
    }

    pub(super) fn send(&self, pid: i32, sink: &mut dyn Sink) {
        for &Layer { on_host, in_container, .. } in self.0.get(&pid).into_iter().flatten() {
            sink.symbols(&Symbols::Overlay { pid, on_host, in_container });
        }
    }
}
