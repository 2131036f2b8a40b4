//! Where a recorded container's files are on its host.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use foldhash::HashMap;

use crate::ImageId;
use crate::elf::Binary;
use crate::search::{Finder, path_of};

/// More layers than an overlay file system can have.
const MAX_LAYERS: usize = 512;

#[derive(Default)]
pub(crate) struct Overlays {
    /// By pid, the uppermost first.
    layers: HashMap<i32, Vec<Layer>>,
    /// The process in a container that first mapped each image.
    users: HashMap<ImageId, i32>,
}

struct Layer {
    on_host: PathBuf,
    in_container: PathBuf,
}

impl Overlays {
    pub(crate) fn add(&mut self, pid: i32, on_host: &[u8], in_container: &[u8]) {
        let layers = self.layers.entry(pid).or_default();
        if layers.len() < MAX_LAYERS {
            let [on_host, in_container] = [on_host, in_container].map(|it| path_of(it).to_owned());
            layers.push(Layer { on_host, in_container });
        }
    }

    pub(crate) fn note_map(&mut self, pid: i32, image: ImageId) {
        if self.layers.contains_key(&pid) {
            self.users.entry(image).or_insert(pid);
        }
    }

    /// The image in the first layer whose file has its build id, or else its inode number.
    pub(crate) fn find(
        &self,
        finder: &Finder,
        image: ImageId,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) -> Option<Binary> {
        let layers = &self.layers[self.users.get(&image)?];
        layers.iter().find_map(|layer| {
            let file = layer.on_host.join(path_of(path).strip_prefix(&layer.in_container).ok()?);
            if !finder.recorded(&file).is_file() {
                return None;
            }
            Binary::find(finder, file.as_os_str().as_bytes(), build_id, inode).ok()
        })
    }
}
