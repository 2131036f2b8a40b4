//! The images that a capture mentions, each kept once.

use foldhash::HashMap;

use crate::{ImageId, Map};

pub(crate) const KERNEL: &[u8] = b"[kernel.kallsyms]";
const VDSO: &[u8] = b"[vdso]";
const JIT: &[u8] = b"[JIT]";

/// What tells one image from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Image {
    pub(crate) kind: Kind,
    pub(crate) path: Box<[u8]>,
    /// Empty if the map had none.
    build_id: Box<[u8]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// An ELF file; its inode number is 0 if unknown.
    File {
        inode: u64,
    },
    /// The ELF file that the kernel lends every process. A 32-bit process gets another one.
    Vdso {
        is_64_bit: bool,
    },
    /// Memory without a file, in which a process with this pid generated code.
    Generated {
        pid: i32,
    },
    Kernel,
    /// A kernel module, or other code that the kernel loaded at this address.
    Module {
        start: u64,
    },
}

impl Image {
    /// The image of a process's map that is not anonymous.
    pub(crate) fn of_map(map: &Map<'_>) -> Self {
        let kind = if map.path == VDSO {
            Kind::Vdso { is_64_bit: map.range.start > u32::MAX.into() }
        } else {
            Kind::File { inode: map.inode }
        };
        Self::new(kind, map.path, map.build_id)
    }

    /// The image of a capture that has offsets but no address spaces.
    pub(crate) fn of_file(path: &[u8], build_id: &[u8]) -> Self {
        let kind =
            if path == VDSO { Kind::Vdso { is_64_bit: true } } else { Kind::File { inode: 0 } };
        Self::new(kind, path, build_id)
    }

    pub(crate) fn kernel() -> Self {
        Self::new(Kind::Kernel, KERNEL, &[])
    }

    pub(crate) fn new(kind: Kind, path: &[u8], build_id: &[u8]) -> Self {
        Self { kind, path: path.into(), build_id: known(build_id).into() }
    }

    /// Whether places in it are file offsets, not run-time addresses.
    pub(crate) fn has_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. } | Kind::Vdso { .. })
    }
}

pub(crate) fn is_anonymous(map: &Map<'_>) -> bool {
    const PREFIXES: [&str; 8] =
        ["//anon", "[anon", "[heap]", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:"];
    let has_prefix = |prefix: &&str| map.path.starts_with(prefix.as_bytes());
    map.build_id.is_empty() && (map.path.is_empty() || PREFIXES.iter().any(has_prefix))
}

/// Recorders write zeros for an id that they could not read.
fn known(build_id: &[u8]) -> &[u8] {
    if build_id.iter().all(|&byte| byte == 0) { &[] } else { build_id }
}

#[derive(Debug, Default)]
pub(crate) struct Images {
    images: Vec<Image>,
    ids: HashMap<Image, ImageId>,
    build_ids_by_path: HashMap<Box<[u8]>, Box<[u8]>>,
}

impl Images {
    pub(crate) fn intern(&mut self, image: Image) -> ImageId {
        *self.ids.entry(image).or_insert_with_key(|image| {
            self.images.push(image.clone());
            ImageId(self.images.len() as u32 - 1)
        })
    }

    /// Each call gives a new image, because processes that share a pid do not share their code.
    pub(crate) fn add_generated(&mut self, pid: i32) -> ImageId {
        self.images.push(Image::new(Kind::Generated { pid }, JIT, &[]));
        ImageId(self.images.len() as u32 - 1)
    }

    pub(crate) fn get(&self, id: ImageId) -> &Image {
        &self.images[id.0 as usize]
    }

    pub(crate) fn set_build_id(&mut self, path: &[u8], id: &[u8]) {
        if !known(id).is_empty() {
            self.build_ids_by_path.insert(path.into(), id.into());
        }
    }

    /// The build id that the capture gives; empty if it gives none.
    pub(crate) fn build_id(&self, id: ImageId) -> &[u8] {
        let image = self.get(id);
        if image.build_id.is_empty() { self.build_id_of_path(&image.path) } else { &image.build_id }
    }

    pub(crate) fn build_id_of_path(&self, path: &[u8]) -> &[u8] {
        self.build_ids_by_path.get(path).map_or(&[], |id| id)
    }
}
