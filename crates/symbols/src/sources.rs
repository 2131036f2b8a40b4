//! A capture's images, and the files and kernel symbols that stand for them on this system.

use crate::elf::Binary;
use crate::generated::Jitdumps;
use crate::image::{Images, KERNEL, Kind};
use crate::kernel::{Kernel, KernelSymbols};
use crate::live::{JitMap, Live};
use crate::named::Naming;
use crate::overlays::Overlays;
use crate::search::Finder;
use crate::{ImageId, Unnamed};

/// Threads share it while they unwind and name.
pub(crate) struct Sources {
    pub(crate) images: Images,
    pub(crate) finder: Finder,
    pub(crate) kernel: Kernel,
    pub(crate) overlays: Overlays,
    /// Set while the capture is being made on this machine.
    pub(crate) live: Option<Live>,
    pub(crate) jitdumps: Jitdumps,
}

impl Sources {
    pub(crate) fn open(&self, id: ImageId) -> Result<Binary, Unnamed> {
        let (image, build_id) = (self.images.get(id), self.images.build_id(id));
        match image.kind {
            Kind::File { inode } => {
                let open = |live: &Live| live.open(self.finder_of(id), id, &image.path, build_id);
                let held = self.live.as_ref().and_then(open);
                let in_layer =
                    || self.overlays.find(&self.finder, id, &image.path, build_id, inode);
                let held = held.or_else(in_layer);
                held.map_or_else(|| Binary::find(&self.finder, &image.path, build_id, inode), Ok)
            }
            // A capture has one build id for `[vdso]`, and that is the 64-bit one's.
            Kind::Vdso { is_64_bit: true } => {
                let is_ours = || self.kernel.is_running(&self.finder, self.kernel_build_id());
                Binary::vdso(&self.finder, build_id, is_ours)
            }
            Kind::Vdso { is_64_bit: false } => Err(Unnamed::No32BitVdso),
            Kind::Generated { .. } | Kind::Kernel | Kind::Module { .. } => Err(Unnamed::NoFile),
        }
    }

    /// What finds an image's debug files: in the user's sysroot, or else in the image's container.
    pub(crate) fn finder_of(&self, id: ImageId) -> &Finder {
        let live = self.live.as_ref().filter(|_| !self.finder.has_sysroot());
        live.and_then(|live| live.finder(id)).unwrap_or(&self.finder)
    }

    pub(crate) fn jit_map(&self, id: ImageId) -> Option<&JitMap> {
        self.live.as_ref()?.jit_map(id)
    }

    pub(crate) fn kernel_symbols(&self) -> Result<&KernelSymbols, &Unnamed> {
        self.kernel.symbols(&self.finder, self.kernel_build_id())
    }

    pub(crate) fn name_kernel(&self, addresses: &[u64]) -> Naming {
        self.kernel.name(&self.finder, self.kernel_build_id(), addresses)
    }

    /// An old capture may have nothing to check a file by, and come from another machine.
    pub(crate) fn may_be_another_systems_file(&self, id: ImageId) -> bool {
        self.images.get(id).kind == Kind::File { inode: 0 }
            && self.images.build_id(id).is_empty()
            && !self.finder.has_sysroot()
            && self.kernel.seems_foreign(&self.finder, self.kernel_build_id())
    }

    fn kernel_build_id(&self) -> &[u8] {
        self.images.build_id_of_path(KERNEL)
    }
}
