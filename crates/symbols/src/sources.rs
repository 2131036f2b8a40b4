//! Sends each image to whatever knows its names.

use crate::elf::{self, Binary};
use crate::image::{Images, KERNEL, Kind};
use crate::kernel::Kernel;
use crate::named::Naming;
use crate::search::Finder;
use crate::{Detail, ImageId, jit};

/// The images, and where their names come from. Threads share it while they name.
pub(crate) struct Sources {
    pub(crate) images: Images,
    pub(crate) finder: Finder,
    pub(crate) kernel: Kernel,
}

impl Sources {
    /// Names ascending `offsets`. Also returns the build id of the file that gave the names.
    pub(crate) fn name(&self, id: ImageId, offsets: &[u64], detail: Detail) -> (Naming, Vec<u8>) {
        let image = self.images.get(id);
        let naming = match image.kind {
            Kind::File { .. } | Kind::Vdso { .. } => match self.open(id) {
                Ok(binary) => {
                    let mut naming = elf::name(&self.finder, &binary, offsets, detail);
                    naming.warnings.extend(self.doubt(id));
                    return (naming, binary.main.build_id);
                }
                Err(naming) => naming,
            },
            Kind::Jit { pid } => jit::name(&self.finder, pid, offsets),
            Kind::Kernel | Kind::Module { .. } => {
                match (self.kernel.symbols(&self.finder, self.kernel_build_id()), &image.kind) {
                    (Ok(symbols), &Kind::Module { start }) => {
                        symbols.name_module(&image.path, start, offsets)
                    }
                    (Ok(symbols), _) => symbols.name_kernel(offsets),
                    (Err(refusal), _) => refusal.naming(),
                }
            }
        };
        (naming, Vec::new())
    }

    pub(crate) fn open(&self, id: ImageId) -> Result<Binary, Naming> {
        let (image, build_id) = (self.images.get(id), self.images.build_id(id));
        match image.kind {
            Kind::File { inode } => Binary::find(&self.finder, &image.path, build_id, inode),
            // A capture has one build id for `[vdso]`, and that is the 64-bit one's.
            Kind::Vdso { is_64_bit: true } => {
                let is_ours = || self.kernel.is_running(&self.finder, self.kernel_build_id());
                Binary::vdso(&self.finder, build_id, is_ours)
            }
            _ => Err(Naming::unknown("there is no copy of a 32-bit process's vDSO")),
        }
    }

    /// An old capture may have nothing to check a file by, and come from another machine.
    fn doubt(&self, id: ImageId) -> Option<String> {
        let is_unchecked = self.images.get(id).kind == Kind::File { inode: 0 }
            && self.images.build_id(id).is_empty()
            && !self.finder.has_sysroot();
        let warning = "the capture may be from another system, and has files with neither build id \
            nor inode; their names come from this system's files, and are wrong if those differ";
        (is_unchecked && self.kernel.seems_foreign(&self.finder, self.kernel_build_id()))
            .then(|| warning.to_owned())
    }

    fn kernel_build_id(&self) -> &[u8] {
        self.images.build_id_of_path(KERNEL)
    }
}
